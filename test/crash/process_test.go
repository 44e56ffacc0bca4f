package crash

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds each wait for something that must happen. It is long so that a loaded machine fails no test.
const patience = 60 * time.Second

// process is the test's handle on a worker.
type process struct {
	cmd *exec.Cmd
	// replies is closed once the process has ended.
	replies chan reply
	ended   chan struct{}

	mu sync.Mutex
	in *json.Encoder
}

// spawn starts a worker, which the caller kills. Each traced SQLite statement waits until statement returns.
func spawn(t *testing.T, statement func(file, sql string)) *process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	p := &process{cmd: exec.Command(self), replies: make(chan reply, 1<<10), ended: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), workerVariable+"=1", "GORACE=halt_on_error=1")
	var stderr strings.Builder
	p.cmd.Stderr = &stderr
	stdin, err := p.cmd.StdinPipe()
	must(t, err)
	stdout, err := p.cmd.StdoutPipe()
	must(t, err)
	must(t, p.cmd.Start())
	p.in = json.NewEncoder(stdin)
	go func() {
		defer close(p.ended)
		defer close(p.replies)
		for out := json.NewDecoder(stdout); ; {
			var r reply
			if out.Decode(&r) != nil {
				break
			}
			if r.Serial == 0 {
				p.replies <- r
				continue
			}
			go func() {
				statement(r.File, r.SQL)
				p.send(order{Verb: proceedVerb, Serial: r.Serial})
			}()
		}
		err := p.cmd.Wait()
		if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGKILL || !onlyDriverLogs(stderr.String()) {
			t.Errorf("a worker ended with %v:\n%s", err, &stderr)
		}
	}()
	return p
}

// onlyDriverLogs allows for the MySQL driver, which logs each lost connection.
func onlyDriverLogs(stderr string) bool {
	for line := range strings.Lines(stderr) {
		if !strings.HasPrefix(line, "[mysql]") {
			return false
		}
	}
	return true
}

func (p *process) send(o order) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.in.Encode(o) // a process that is gone closes replies
}

// await returns the next reply, or false if the process was killed first.
func (p *process) await(t *testing.T) (reply, bool) {
	t.Helper()
	select {
	case r, alive := <-p.replies:
		return r, alive
	case <-time.After(patience):
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // for its stacks
		<-p.ended
		t.Fatal("a worker hangs")
		return reply{}, false
	}
}

// do has the worker carry out an order that must succeed. On a loaded machine a short time limit may call for a retry.
func (p *process) do(t *testing.T, o order) reply {
	t.Helper()
	for try := 1; ; try++ {
		p.send(o)
		r, alive := p.await(t)
		if alive && r.Err == "" {
			return r
		}
		if try == 5 || !r.Expected || r.InDoubt != "" {
			t.Fatalf("%s with no fault: alive %t, error %q", o.Verb, alive, r.Err)
		}
		t.Logf("%s with no fault is tried again after %q", o.Verb, r.Err)
	}
}

// kill sends SIGKILL, and returns once the process is gone.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may be gone already
	<-p.ended
}

func (p *process) alive() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually fails the test unless check comes to return nil.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(min(time.Since(began)/4+time.Millisecond, 200*time.Millisecond)) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > patience {
			t.Fatal(err)
		}
	}
}
