package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
)

// Children returns the ids of the process's own children, such as a server's plugins.
func (p *Process) Children() (ids []int) {
	if runtime.GOOS != "linux" {
		p.t.Skip("this test finds plugin processes in /proc")
	}
	paths, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is well formed
	for _, path := range paths {
		status, _ := os.ReadFile(path) // it may have ended
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", p.PID())) {
			id, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			ids = append(ids, id)
		}
	}
	return ids
}
