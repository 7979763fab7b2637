package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"navrad/internal/test/podmantest"
	"navrad/internal/traces/tracestest"
)

// withEnv returns in with more variables for every command.
func (in installation) withEnv(variables ...string) installation {
	command := in.command
	in.command = func(args ...string) *exec.Cmd {
		cmd := command(args...)
		cmd.Env = append(os.Environ(), variables...)
		return cmd
	}
	return in
}

func TestACheckedRunIsTracedWithoutContentAndNoSandboxLearnsOfTheCollector(t *testing.T) {
	t.Parallel()
	podman, collector := podmantest.Start(t), tracestest.Start(t)
	model := script(t,
		coder(map[string][]reply{"fix": {runs("env"), breaksWorse, claims, runs(`sed -i 's/"nd/"th/' ordinal.sh`)}}))
	rest := fmt.Sprintf("[images.tools]\nimage = %q\n", podman.ImportTools(t)) +
		model.as("scripted", "price = {input = 1000.0, output = 0.0}")
	in := install(t, fmt.Sprintf("podman_socket = %q", podman.Socket), setup{files: ordinalProject, rest: rest}).
		withEnv("OTEL_EXPORTER_OTLP_ENDPOINT="+collector.HTTP, "OTEL_EXPORTER_OTLP_HEADERS=x-key=made-up")
	in.ok("image", "build", "--agent", binary(t, "navra-agent"))
	in.ok("run", "--check", "make test && ! env | grep OTEL", "[fix] the ordinal") // its daemon stops at once

	is(t, collector.Outline(), `invoke_workflow solo
  invoke_agent developer
    check baseline
    chat scripted
    execute_tool exec_run
    chat scripted
    execute_tool file_edit
    chat scripted
    check !
    chat scripted
    execute_tool exec_run
    chat scripted
    check
`)
	spans := collector.Spans()
	call, whole := spans[1].Attributes, spans[len(spans)-1].Attributes
	is(t, []string{
		call["gen_ai.usage.input_tokens"], call["gen_ai.usage.output_tokens"], call["navra.cost"],
	}, "[100 10 0.1]")
	is(t, []string{
		whole["navra.total.tokens"], whole["navra.total.cost"], whole["navra.check.status"],
	}, "[550 0.5 passed]")
	is(t, collector.Header("x-key"), "made-up")
	for _, content := range []string{"ordinal", "FAIL", "make test", "All tests", in.dir} {
		lacks(t, collector.Text(), content)
	}
	environment := model.seen()[1].results()[0]
	has(t, environment, "PATH=")
	lacks(t, environment, "OTEL")
}

func TestARunThatOutlivesItsDaemonIsOneTrace(t *testing.T) {
	t.Parallel()
	collector, restarted := tracestest.Start(t), make(chan struct{})
	restart := sync.OnceFunc(func() { close(restarted) })
	model := script(t, func(req request) reply {
		if len(req.results()) == 0 {
			return calls("file_read", "path", "src/absent.go")
		}
		<-restarted
		return says("done")
	})
	defer restart()
	telemetry := fmt.Sprintf("[telemetry]\notlp_endpoint = %q\n", collector.GRPC)
	in := install(t, "containerized = false", setup{rest: model.as("scripted") + telemetry}).
		withEnv("OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_BSP_SCHEDULE_DELAY=10")
	token := in.ok("token", "create", "me")
	daemon := in.serve()
	team := connect(t, daemon.url, token).call("team_delegate", "task", "Read").at("team_id").String()
	eventually(t, "the tool call is traced", func() bool { return len(model.seen()) == 2 && len(collector.Spans()) == 2 })
	daemon.end(syscall.SIGKILL)
	restart()
	daemon = in.serve()
	is(t, connect(t, daemon.url, token).call("team_wait", "team_id", team).at("run", "status"), "completed")
	is(t, daemon.end(syscall.SIGTERM), 0)

	outline := collector.Outline()
	has(t, outline, "invoke_workflow solo\n  invoke_agent researcher !\n    chat scripted\n    execute_tool file_read !\n",
		"  invoke_agent researcher\n")
	is(t, []int{strings.Count(outline, "\n"), strings.Count(outline, "\ninvoke")}, []int{len(collector.Spans()), 0})
	lacks(t, collector.Text(), "absent")
}
