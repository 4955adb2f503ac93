package host

import (
	"fmt"
	"math/rand/v2"
	"syscall"

	"allot.dev/allot/internal/model"
)

// Ports come from below the range that the kernel gives to outgoing connections, and below torchrun's default.
const (
	firstPort, portCount = 20000, 9000
	// mostTFWorkers is the largest gang whose workers each get a port, for TF_CONFIG.
	mostTFWorkers = 256
)

func portsNeeded(spec model.JobSpec) int {
	if workers := spec.Workers(); workers > 1 && workers <= mostTFWorkers {
		return 1 + workers
	}
	return 1
}

// takePorts returns the ports of one run of a job: those of its other workers, or else ones that are free
// now and promised to no other job.
func (b *Backend) takePorts(w *worker, restarts, count int) ([]int, error) {
	b.choosingPorts.Lock()
	defer b.choosingPorts.Unlock()
	ports, promised := b.knownPorts(w.ref.Job, restarts)
	if ports == nil {
		for i, from := 0, rand.IntN(portCount); i < portCount && len(ports) < count; i++ {
			if port := firstPort + (from+i)%portCount; !promised[port] && portIsFree(port) {
				ports = append(ports, port)
			}
		}
		if len(ports) < count {
			return nil, fmt.Errorf("no port is free from %d to %d", firstPort, firstPort+portCount-1)
		}
	}
	b.change(w, func(s *workerState) { s.Ports, s.Restarts = ports, restarts })
	return ports, nil
}

func (b *Backend) knownPorts(job model.JobID, restarts int) (own []int, promised map[int]bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, sibling := range b.workers[job] {
		if sibling.Ports != nil && sibling.Restarts == restarts && !sibling.dropped {
			return sibling.Ports, nil
		}
	}
	promised = map[int]bool{}
	for _, workers := range b.workers {
		for _, other := range workers {
			for _, port := range other.Ports {
				promised[port] = true
			}
		}
	}
	return nil, promised
}

// portIsFree binds the port without listening, so that nobody can connect meanwhile.
func portIsFree(port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	return syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}
