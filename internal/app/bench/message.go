package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"time"
)

const orderEvent, paymentEvent = "order", "payment"

var firstOrderAt = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// message is an event as it is published.
type message struct {
	event string
	body  []byte
}

func orderMessage(orderID, customerID string, cents int64, millis int) message {
	return message{orderEvent, fmt.Appendf(nil, `{"order_id":"%s","customer_id":"%s","amount":%d.%02d,"placed_at":"%s"}`,
		orderID, customerID, cents/100, cents%100, timeAt(millis))}
}

func orderIDOf(order message) string {
	id, _, _ := bytes.Cut(bytes.TrimPrefix(order.body, []byte(`{"order_id":"`)), []byte(`"`))
	return string(id)
}

// paymentMessage leaves out an empty customerID.
func paymentMessage(paymentID, orderID, customerID string, cents int64, millis int) message {
	body := fmt.Appendf(nil, `{"payment_id":"%s","order_id":"%s",`, paymentID, orderID)
	if customerID != "" {
		body = fmt.Appendf(body, `"customer_id":"%s",`, customerID)
	}
	return message{paymentEvent, fmt.Appendf(body, `"amount":%d.%02d,"paid_at":"%s"}`, cents/100, cents%100, timeAt(millis))}
}

func randomCents(random *rand.Rand) int64 { return 100 + random.Int64N(50_000) }

// randomID has no order, like most real ids, so inserts land all over an index.
func randomID(random *rand.Rand) string {
	return fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())
}

func timeAt(millis int) string {
	return firstOrderAt.Add(time.Duration(millis) * time.Millisecond).Format("2006-01-02T15:04:05.000Z")
}
