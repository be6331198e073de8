package pgjointest

import (
	"errors"

	"github.com/nats-io/nats.go"
)

// Send publishes one message of the named event for each value, and returns once the results of every join show them.
// A []byte or a string is sent as it is, a Protobuf message in its wire form, and anything else, such as a struct or a map, as JSON.
// A slice of values stands for its elements.
func (e *Env) Send(event string, values ...any) {
	e.t.Helper()
	e.must(e.publish(event, values, false))
	e.Sync()
}

// Delete is Send for the deletes of rows. A value needs only the fields of the row's id and join key.
func (e *Env) Delete(event string, values ...any) {
	e.t.Helper()
	e.must(e.publish(event, values, true))
	e.Sync()
}

// SendMsg is Send for a message whose subject or headers matter, exactly as your producer would publish it.
func (e *Env) SendMsg(msg *nats.Msg) {
	e.t.Helper()
	ctx, cancel := e.context()
	defer cancel()
	_, err := e.js.PublishMsg(ctx, msg)
	e.must(err)
	e.Sync()
}

// SendRejected is Send for a value that a join should reject. It returns the dead letter, and fails the test if there is none.
// If several joins reject the value, the dead letter is that of the first by name.
func (e *Env) SendRejected(event string, value any) DeadLetter {
	e.t.Helper()
	e.Sync()
	e.must(e.publish(event, []any{value}, false))
	e.must(e.drain(false))
	rejected, err := e.newRejections()
	e.must(err)
	if len(rejected) == 0 {
		e.must(errors.New("no join rejected the " + event + " event"))
	}
	return rejected[0]
}

// Exec runs SQL, such as an INSERT into a table that a join reads, and returns once the results of every join show its effect.
func (e *Env) Exec(sql string, args ...any) {
	e.t.Helper()
	ctx, cancel := e.context()
	defer cancel()
	_, err := e.pool.Exec(ctx, sql, args...)
	e.must(err)
	e.Sync()
}

func (e *Env) publish(event string, values []any, deletes bool) error {
	if len(values) == 0 {
		return errors.New("there is no value to send as " + event)
	}
	events, err := e.producer.EventsOf(event, values)
	if err != nil {
		return err
	}
	events.Delete = deletes
	ctx, cancel := e.context()
	defer cancel()
	// What it foresees comes again as a dead letter, along with what only a join can tell.
	_, _, err = e.producer.Send(ctx, events)
	return err
}
