package decode

import (
	"reflect"
	"testing"

	"github.com/pgjoin/pgjoin/internal/model/catalog"
)

func TestADecoderGivesTheSameWhetherOrNotAnotherHasReadTheMessage(t *testing.T) {
	specs := []catalog.Spec{shopSpec(), shopSpec(), shopSpec(), shopSpec()}
	specs[1].Inputs[1].Routes, specs[1].Inputs[1].NeedsTime = []catalog.Route{{Key: []string{"amount"}}}, true
	specs[2].Inputs, specs[2].Lanes[0].Inputs = specs[2].Inputs[:1], []int{0}
	specs[3].Inputs[1].Event.Fields[2].Type = "text"
	messages := []catalog.Message{
		message("shop.order", `{"order_id":"","ref":1}`),
		message("shop.order", `{"order_id":"o","_op":"delete"}`),
		message("shop.payment", `{"payment_id":"p","order_id":"o","amount":1.50,"paid_at":"2030-01-01T00:00:00Z"}`),
		message("shop.payment", `{"payment_id":"p","order_id":"o","amount":null,"paid_at":"2030-01-01T00:00:00Z"}`),
		message("shop.payment", `{"payment_id":"p","order_id":"o","amount":2}`),
		message("shop.payment", `{"payment_id":"p","order_id":"o","paid_at":"2030-01-01T00:00:00.0000001Z"}`),
		message("shop.payment", `{"payment_id":"p","order_id":"o","amount":"much"}`),
		message("shop.click", `{}`),
	}
	for first := range specs {
		for second, spec := range specs {
			leader, follower, alone := newDecoder(t, specs[first]), newDecoder(t, spec), newDecoder(t, spec)
			for _, msg := range messages {
				memo := new(Memo)
				leader.DecodeShared(msg, memo)
				if got, want := follower.DecodeShared(msg, memo), alone.Decode(msg); !reflect.DeepEqual(got, want) {
					t.Errorf("after join %d, join %d reads %s as %+v, want %+v", first, second, msg.Body, got, want)
				}
				if got, want := follower.Watches(), alone.Watches(); !reflect.DeepEqual(got, want) {
					t.Errorf("after join %d and %s, join %d remembers %v, want %v", first, msg.Body, second, got, want)
				}
			}
		}
	}
}

func TestASharedMessageIsScannedOnce(t *testing.T) {
	spec, memo := shopSpec(), new(Memo)
	msg := message("shop.order", `{"order_id":"o","ref":1}`)
	newDecoder(t, spec).DecodeShared(msg, memo)
	msg.Body = nil
	if got := outcome(spec, newDecoder(t, spec).DecodeShared(msg, memo)); got != "order" {
		t.Errorf("got %q without the body, want the order", got)
	}
}
