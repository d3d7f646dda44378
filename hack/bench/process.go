package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/llmkube/llmkube/internal/status"
)

// process is a long-running llmkube, measured through its own metrics.
type process struct {
	command *exec.Cmd
	metrics string
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func (b *bench) spawn(program string, arguments ...string) *exec.Cmd {
	command := exec.Command(program, arguments...)
	check(command.Start())
	b.cleanUp(func() { stop(command) })
	return command
}

func stop(command *exec.Cmd) {
	_ = command.Process.Signal(syscall.SIGTERM)
	_ = command.Wait()
}

func (b *bench) start(arguments ...string) *process {
	p := &process{metrics: freeAddress()}
	p.command = b.spawn(b.llmkube, append(arguments, "--metrics-addr", p.metrics)...)
	await("it is ready", func() bool { _, ok := get("http://" + p.metrics + "/readyz"); return ok })
	return p
}

func get(url string) (string, bool) {
	response, err := http.Get(url)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body), response.StatusCode == http.StatusOK
}

func await(what string, condition func() bool) {
	for deadline := time.Now().Add(3 * time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			check(errors.New("timed out waiting until " + what))
		}
	}
}

// metric sums the samples of a metric whose lines hold a text.
func (p *process) metric(name, holding string) float64 {
	text, _ := get("http://" + p.metrics + "/metrics")
	var lines strings.Builder
	for line := range strings.Lines(text) {
		if strings.Contains(line, holding) {
			lines.WriteString(line)
		}
	}
	sum, _ := status.SumMetrics(lines.String(), []string{name})
	return sum
}

func (p *process) megabytes() float64 { return p.metric("process_resident_memory_bytes", "") / 1e6 }

// rest reports the process's use of a core and its memory, over a quiet time.
func (p *process) rest(what string, megabytes float64) {
	const window = 20 * time.Second
	before := p.metric("process_cpu_seconds_total", "")
	time.Sleep(window)
	atMost(fmt.Sprint("CPU at rest, ", what), 100*(p.metric("process_cpu_seconds_total", "")-before)/window.Seconds(), "% of a core", 1)
	atMost(fmt.Sprint("memory, ", what), p.megabytes(), "MB", megabytes)
}
