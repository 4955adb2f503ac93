package placement

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"allot.dev/allot/internal/model"
)

// large is 8-GPU nodes of four models, in racks of 8 and blocks of 32 racks, with a stream of mixed requests.
func large(b *testing.B, nodes int) (fixture, func() *Request) {
	f := cluster(b)
	f.Configure(model.Policy{Topology: []model.Level{"rack", "block"}})
	models := []string{"A100", "H100", "L40S", "V100"}
	for i := range nodes {
		m := models[i*len(models)/nodes]
		f.SetNode(machine(fmt.Sprint(m, "-", i), m, "gpu=8 gpuMemory=80Gi cpu=128 memory=1Ti", "rack", fmt.Sprint(i/8), "block", fmt.Sprint(i/256)))
	}
	random := rand.New(rand.NewPCG(1, 2))
	requests := make([]*Request, 1000)
	for i := range requests {
		gpus, workers := []float64{0.25, 0.5, 0.7, 1, 1, 1, 1, 2, 4, 8}[random.IntN(10)], 1
		if gpus == 8 && random.IntN(2) == 0 {
			workers = 2 << random.IntN(6)
		}
		spec := needs(fmt.Sprintf("gpu=%g cpu=%g memory=%gGi", gpus, gpus*float64(8+4*random.IntN(3)), gpus*float64(60+20*random.IntN(3))))
		if random.IntN(3) == 0 {
			spec.Models = []string{models[random.IntN(len(models))]}
		}
		requests[i] = f.request(spec, workers, "")
	}
	return f, func() *Request { return requests[random.IntN(len(requests))] }
}

// BenchmarkChurn holds a cluster at a load: each step ends random jobs as needed, and starts one.
func BenchmarkChurn(b *testing.B) {
	for _, nodes := range []int{1000, 10_000} {
		for _, load := range []int{50, 95} {
			b.Run(fmt.Sprintf("nodes=%d/load=%d", nodes, load), func(b *testing.B) {
				f, next := large(b, nodes)
				random := rand.New(rand.NewPCG(3, 4))
				var jobs [][]*Alloc
				step := func() {
					for int(f.FreeGPU()) < nodes*80*(100-load) {
						i := random.IntN(len(jobs))
						for _, a := range jobs[i] {
							f.Book(a, 0)
						}
						jobs[i], jobs = jobs[len(jobs)-1], jobs[:len(jobs)-1]
					}
					jobs = append(jobs, f.start(next()))
				}
				for range 8 * nodes {
					step()
				}
				for b.Loop() {
					step()
				}
			})
		}
	}
}

func BenchmarkFill(b *testing.B) {
	starts := 0
	for b.Loop() {
		b.StopTimer()
		f, next := large(b, 10_000)
		b.StartTimer()
		for f.FreeGPU() > 800_000 {
			if f.start(next()) != nil {
				starts++
			}
		}
	}
	b.ReportMetric(float64(starts)/b.Elapsed().Seconds(), "starts/s")
}

func BenchmarkFull(b *testing.B) {
	f, next := large(b, 10_000)
	for range 40_000 {
		f.start(next())
	}
	r := f.request(needs("gpu=8 cpu=8"), 4, "")
	b.Run("Fits", func(b *testing.B) {
		for b.Loop() {
			f.Fits(r, running)
		}
	})
	n := f.Node("A100-0")
	b.Run("Room", func(b *testing.B) {
		for b.Loop() {
			f.Room(n, r.Parts[0].Shape, Claimed, 4)
		}
	})
	b.Run("BookAndRoom", func(b *testing.B) {
		a := f.occupy("A100-0", "gpu=2 cpu=8")
		for b.Loop() {
			f.Book(a, a.Books()^Staying)
			f.Room(n, r.Parts[0].Shape, Staying, 4)
		}
	})
}
