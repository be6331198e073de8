# Each visitor's sessions, which a gap of more than 30 minutes ends. A late view can join two sessions into one.
events:
  views: {fields: {visitor: text, page: text, at: timestamptz}}

joins:
  sessions:
    query: |
      with spaced as (
        select visitor, at, at - lag(at) over (partition by visitor order by at) as gap from views
      ), numbered as (
        select visitor, at, count(*) filter (where gap > interval '30 minutes') over (partition by visitor order by at) as session
        from spaced
      )
      select visitor, min(at) as started, max(at) as ended, count(*) as views
      from numbered
      group by visitor, session
