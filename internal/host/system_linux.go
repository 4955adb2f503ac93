package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"allot.dev/allot/internal/resource"
)

func totalMemory() resource.Amount {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	return resource.Amount(info.Totalram) * resource.Amount(info.Unit)
}

// zoneCount counts the NUMA zones up to the last that has CPUs. Some cards add zones of memory alone.
func zoneCount() (count int) {
	dirs, _ := filepath.Glob("/sys/devices/system/node/node[0-9]*")
	for _, dir := range dirs {
		if zone, err := strconv.Atoi(strings.TrimPrefix(filepath.Base(dir), "node")); err == nil && zoneCPUs(zone) != "" {
			count = max(count, zone+1)
		}
	}
	return count
}

// zoneCPUs lists the CPUs of a NUMA zone that the server may use. It is empty if there are none.
func zoneCPUs(zone int) string {
	list, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/node/node%d/cpulist", zone))
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed)
	var cpus []int
	for span := range strings.SplitSeq(strings.TrimSpace(string(list)), ",") {
		var first, last int
		n, _ := fmt.Sscanf(span, "%d-%d", &first, &last)
		for cpu := first; n > 0 && cpu <= max(first, last); cpu++ {
			if allowed.IsSet(cpu) {
				cpus = append(cpus, cpu)
			}
		}
	}
	return joinNumbers(cpus)
}

// ownerOf returns the real user id of a process.
func ownerOf(pid int) (uid uint64, ok bool) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	status, err := proc.NewStatus()
	return status.UIDs[0], err == nil
}
