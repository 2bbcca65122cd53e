package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestTheAnswerIsLogged(t *testing.T) {
	p := testbed.Spawn(t, exec.Command(testbed.Build(t, "../factory"), "-plant", testbed.FreeAddr(t), "-integrator", testbed.FreeAddr(t), "-minute", "50ms"))
	p.AwaitOutput("slow down the soap line")
	p.Stop()
	if log := strings.ReplaceAll(p.Stderr(), `\"`, `"`); !strings.Contains(log, `answered: {"symbol":"soap","avgAmount":110.0,`) || strings.Contains(log, "candles") {
		t.Errorf("the log is %s", log)
	}
}
