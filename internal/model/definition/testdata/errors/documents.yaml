events: {}
---
joins: {}
