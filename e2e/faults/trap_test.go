//go:build unix

package faults

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pgjoin/pgjoin/e2e/workload"
	"github.com/pgjoin/pgjoin/internal/testenv"
)

// A call is one transaction, which Postgres commits when it reads the closing Sync. With Flush in its place, it does
// the work and answers, but does not commit.
var (
	syncMessage    = []byte("S\x00\x00\x00\x04")
	flushMessage   = []byte("H\x00\x00\x00\x04")
	executeAndSync = append([]byte("E\x00\x00\x00\x09\x00\x00\x00\x00\x00"), syncMessage...)
)

const commandComplete, errorResponse, readyForQuery = 'C', 'E', 'Z'

var applicationName = regexp.MustCompile("application_name\x00([^\x00]*)")

// trap catches the next call that it wants, on any connection.
type trap struct {
	wants  func(call []byte) bool
	caught chan *caught
}

// caught is a call that Postgres has not seen yet, and whose worker will never get an answer.
type caught struct {
	worker         string
	call           []byte
	client, server net.Conn
}

// trapper is a proxy that knows enough of Postgres's protocol to stop a call on either side of its commit.
type trapper struct {
	net.Listener
	upstream string
	armed    atomic.Pointer[trap]
}

func (r *rig) startTrapper(upstream string) *trapper {
	listener, err := net.Listen("tcp", address(0))
	testenv.Must(r.t, err)
	r.t.Cleanup(func() { listener.Close() })
	tp := &trapper{Listener: listener, upstream: upstream}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go tp.serve(client)
		}
	}()
	return tp
}

func (tp *trapper) serve(client net.Conn) {
	server, err := net.Dial("tcp", tp.upstream)
	if err != nil {
		client.Close()
		return
	}
	var trapped atomic.Bool
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		if _, _ = io.Copy(client, server); !trapped.Load() {
			client.Close()
		}
	}()
	c := &caught{client: client, server: server}
	t := tp.forward(c)
	if t == nil {
		c.close()
		return
	}
	// The deadline ends the copying of answers. None is due, as the worker has had the last one.
	trapped.Store(true)
	_ = server.SetReadDeadline(time.Now())
	<-answered
	_ = server.SetReadDeadline(time.Now().Add(workload.Patience))
	t.caught <- c
}

// forward passes on calls until the connection ends or a trap takes one.
func (tp *trapper) forward(c *caught) *trap {
	in := bufio.NewReader(c.client)
	startup, err := appendMessage(nil, in, 0)
	if err != nil {
		return nil
	}
	if name := applicationName.FindSubmatch(startup); name != nil {
		c.worker = string(name[1])
	}
	for c.call = startup; ; {
		if _, err := c.server.Write(c.call); err != nil {
			return nil
		}
		// Parse, Bind, Describe and Execute are gathered with what ends them.
		c.call = c.call[:0]
		for last := 0; last == len(c.call) || bytes.ContainsRune([]byte("PBDE"), rune(c.call[last])); {
			last = len(c.call)
			if c.call, err = appendMessage(c.call, in, 1); err != nil {
				return nil
			}
		}
		t := tp.armed.Load()
		if t != nil && bytes.HasSuffix(c.call, executeAndSync) && t.wants(c.call) && tp.armed.CompareAndSwap(t, nil) {
			return t
		}
	}
}

// appendMessage reads a message, whose length follows a tag of tagSize bytes and counts itself.
func appendMessage(to []byte, in *bufio.Reader, tagSize int) ([]byte, error) {
	head, err := in.Peek(tagSize + 4)
	if err != nil {
		return nil, err
	}
	start, size := len(to), tagSize+int(binary.BigEndian.Uint32(head[tagSize:]))
	to = slices.Grow(to, size)[:start+size]
	_, err = io.ReadFull(in, to[start:])
	return to, err
}

// execute has Postgres do the call's work and stop short of the commit. It reports whether the call succeeded.
func (c *caught) execute() bool {
	return c.send(append(bytes.TrimSuffix(c.call, syncMessage), flushMessage...), commandComplete)
}

// commit reports whether Postgres has committed the call.
func (c *caught) commit() bool { return c.send(c.call, readyForQuery) }

func (c *caught) send(call []byte, success byte) bool {
	if _, err := c.server.Write(call); err != nil {
		return false
	}
	for in := bufio.NewReader(c.server); ; {
		message, err := appendMessage(nil, in, 1)
		if err != nil || message[0] == errorResponse {
			return false
		}
		if message[0] == success {
			return true
		}
	}
}

func (c *caught) close() {
	c.client.Close()
	c.server.Close()
}

// isBatch tells a call with events from a tick by its size.
func isBatch(call []byte) bool { return len(call) > 1000 && bytes.Contains(call, []byte(`."apply"(`)) }

func isSweep(call []byte) bool { return bytes.Contains(call, []byte(`"prompt"."sweep"(`)) }

func (r *rig) catch(wants func([]byte) bool) *caught {
	t := &trap{wants, make(chan *caught, 1)}
	r.trapper.armed.Store(t)
	select {
	case c := <-t.caught:
		return c
	case <-time.After(workload.Patience):
		r.t.Fatal("no worker made the call that the trap was set for")
		return nil
	}
}
