package crash

import (
	"bufio"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/federate/federate/internal/testdb"
)

// tap is a TCP proxy that understands enough of its server's protocol to hand each request to the test.
type tap struct {
	url string
	// down makes it turn away new connections.
	down atomic.Bool

	workers sync.WaitGroup
	mu      sync.Mutex
	links   map[*link]struct{}
}

// link is one client's connection and its counterpart to the server.
type link struct {
	client, server net.Conn
	// intercept, if set, is called before the next answer, which is passed on only if it returns true.
	intercept atomic.Pointer[func() bool]
}

// request is one that the server has not seen yet.
type request struct {
	*link
	text string
	raw  []byte
}

func (r request) forward() { _, _ = r.server.Write(r.raw) } // a broken link ends at its next read

// forwardThen forwards the request, and calls pass once the server has answered.
func (r request) forwardThen(pass func() bool) {
	r.intercept.Store(&pass)
	r.forward()
}

func (l *link) cut() {
	_ = l.client.Close()
	_ = l.server.Close()
}

// newTap stands in front of a database until the test ends. handle must forward each request, or cut its link.
func newTap(t *testing.T, engine testdb.Engine, memberURL string, handle func(request)) *tap {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	u, err := url.Parse(memberURL)
	must(t, err)
	target := u.Host
	u.Host = listener.Addr().String()
	p := &tap{url: u.String(), links: map[*link]struct{}{}}
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			var speaks protocol = &postgresProtocol{}
			if engine == testdb.MySQL {
				speaks = &mysqlProtocol{}
			}
			if l := p.admit(client, target); l != nil {
				p.workers.Go(func() { p.passRequests(l, speaks, handle) })
				p.workers.Go(func() { l.passAnswers(speaks) })
			}
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.goDown()
		p.workers.Wait()
	})
	return p
}

func (p *tap) admit(client net.Conn, target string) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.down.Load() {
		if server, err := net.Dial("tcp", target); err == nil {
			l := &link{client: client, server: server}
			p.links[l] = struct{}{}
			return l
		}
	}
	_ = client.Close()
	return nil
}

func (p *tap) goDown() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down.Store(true)
	for l := range p.links {
		l.cut()
	}
}

func (p *tap) passRequests(l *link, speaks protocol, handle func(request)) {
	for in := bufio.NewReader(l.client); ; {
		raw, text, err := speaks.request(in)
		if err != nil {
			break
		}
		if r := (request{link: l, text: text, raw: raw}); text == "" {
			r.forward()
		} else {
			handle(r)
		}
	}
	l.cut()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (l *link) passAnswers(speaks protocol) {
	defer l.cut()
	for buf := make([]byte, 32<<10); ; {
		n, err := l.server.Read(buf)
		if pass := l.intercept.Swap(nil); pass != nil && !(*pass)() || err != nil {
			return
		}
		speaks.answer(buf[:n])
		if _, err := l.client.Write(buf[:n]); err != nil {
			return
		}
	}
}
