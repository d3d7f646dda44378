package testmodel

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// ImageTools returns a folder with the programs of the curl image: BusyBox, curl and flock.
func ImageTools(t testing.TB) string {
	t.Helper()
	dir, programs := t.TempDir(), map[string]string{}
	for _, name := range []string{"busybox", "curl", "flock"} {
		found, err := exec.LookPath(name)
		if err != nil {
			t.Fatalf("%s is not on PATH; docs/development.md says how to install it", name)
		}
		programs[name] = found
	}
	applets, err := exec.Command(programs["busybox"], "--list").Output()
	if err != nil {
		t.Fatal(err)
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		programs[applet] = programs["busybox"]
	}
	for name, program := range programs {
		if err := os.Symlink(program, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Process is a container's script, to be run on this machine.
type Process struct {
	Script string
	// Env is its environment. PRELUDE is shell code to run first.
	Env map[string]string
}

// Downloader prepares a script with a container's variables and some more. A folder stands in for its first volume.
func Downloader(t testing.TB, container corev1.Container, script, volume string, more map[string]string) Process {
	t.Helper()
	env := map[string]string{"PATH": ImageTools(t), "TMPDIR": t.TempDir(), "FETCH_ATTEMPTS": "2", "FETCH_REPORT": "/dev/null"}
	for _, variable := range container.Env {
		env[variable.Name] = strings.ReplaceAll(variable.Value, "$$", "$") // as the kubelet does
		if below, inVolume := strings.CutPrefix(variable.Value, container.VolumeMounts[0].MountPath); inVolume {
			env[variable.Name] = volume + below
		}
	}
	maps.Copy(env, more)
	return Process{script, env}
}

// Run returns what the script prints, which is also in the error. Ending the context kills it.
func (p Process) Run(ctx context.Context) (string, error) {
	command := exec.CommandContext(ctx, filepath.Join(p.Env["PATH"], "sh"), "-c", p.Env["PRELUDE"]+"\n"+p.Script)
	for name, value := range p.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, output)
	}
	return string(output), err
}

// Fetch runs the script, and returns the path of its first file, or of the folder that it lists.
func (p Process) Fetch(ctx context.Context) (string, error) {
	if _, err := p.Run(ctx); err != nil {
		return "", err
	}
	first, _, _ := strings.Cut(p.Env["FETCH_FILES"], "\n")
	return filepath.Join(p.Env["FETCH_DIR"], append(strings.SplitN(first, " ", 3), "", "")[2]), nil
}
