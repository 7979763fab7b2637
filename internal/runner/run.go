package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"navrad/internal/capture"
	"navrad/internal/probe"
	"navrad/sandbox"
)

// The codes that a shell would give.
const (
	codeCannotRun = 126
	codeMissing   = 127
	codeSignalled = 128
)

// drainTime bounds the wait for a pipe whose writers are dead. One of them may
// have left it open in a message to a socket.
const drainTime = 5 * time.Second

// run returns once the command, and every process but this one, is gone.
func run(ctx context.Context, command sandbox.Command, score oomScore) sandbox.Outcome {
	if command.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, command.Timeout)
		defer cancel()
	}
	var stdout, stderr capture.Ends
	kills := probe.OOMKills()
	status, err := execute(ctx, command, score, &stdout, &stderr)
	if err != nil {
		code := codeCannotRun
		if _, missing := errors.AsType[missingError](err); missing {
			code = codeMissing
		}
		fmt.Fprintln(&stderr, err)
		return sandbox.Outcome{Code: code, Stderr: stderr.String()}
	}
	outcome := sandbox.Outcome{
		Code: status.ExitStatus(), Stdout: stdout.String(), Stderr: stderr.String(),
		OutOfMemory: probe.OOMKills() > kills,
	}
	if status.Signaled() {
		outcome.Code = codeSignalled + int(status.Signal())
		outcome.TimedOut = status.Signal() == syscall.SIGKILL && errors.Is(ctx.Err(), context.DeadlineExceeded)
	}
	return outcome
}

func execute(ctx context.Context, command sandbox.Command, score oomScore, stdout, stderr io.Writer) (syscall.WaitStatus, error) {
	program, attr, err := resolve(command, os.Environ())
	if err != nil {
		return 0, err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	attr.Files = []uintptr{null.Fd()}
	for _, stream := range []io.Writer{stdout, stderr} {
		pipe, drain, err := pipeTo(stream)
		if err != nil {
			return 0, err
		}
		defer drain()
		attr.Files = append(attr.Files, pipe.Fd())
	}
	attr.Sys = &syscall.SysProcAttr{Setsid: true}

	restore := score.raise()
	pid, err := syscall.ForkExec(program, command.Argv, attr)
	restore()
	if err != nil {
		return 0, startFailure(program, err)
	}
	return await(ctx, pid), nil
}

// pipeTo returns a pipe whose contents go to w. drain closes it, and waits for
// the last of them.
func pipeTo(w io.Writer) (pipe *os.File, drain func(), err error) {
	r, pipe, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(w, r) })
	return pipe, func() {
		pipe.Close()
		_ = r.SetReadDeadline(time.Now().Add(drainTime))
		copying.Wait()
		r.Close()
	}, nil
}

// await reaps the command and all orphans. Once it has ended, or ctx has, the
// rest are killed: in one call, which no fork can outrun.
func await(ctx context.Context, command int) (status syscall.WaitStatus) {
	ctx, ended := context.WithCancel(ctx)
	var killer sync.WaitGroup
	killer.Go(func() {
		<-ctx.Done()
		_ = syscall.Kill(-1, syscall.SIGKILL) // fails if there are none
	})
	defer killer.Wait()
	defer ended()
	for {
		var reaped syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &reaped, syscall.WALL, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil: // no child is left
			return status
		case pid == command:
			status = reaped
			ended()
		}
	}
}
