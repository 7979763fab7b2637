package kubernetes

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"navrad/internal/remote"
)

// BenchmarkAThousandPods measures the driver and the API server alone: no node
// takes the pods up, so none has a tether.
func BenchmarkAThousandPods(b *testing.B) {
	const pods, callers = 1000, 64
	options := newPlane(b).options()
	c := open(b, options)
	var creating, listing, removing time.Duration
	var held float64
	each := func(total *time.Duration, do func(i int) error) {
		var group errgroup.Group
		group.SetLimit(callers)
		start := time.Now()
		for i := range pods {
			group.Go(func() error { return do(i) })
		}
		must(b, group.Wait())
		*total += time.Since(start)
	}
	for b.Loop() {
		boxes, before := make([]remote.Box, pods), liveHeap()
		each(&creating, func(i int) (err error) {
			boxes[i], err = c.Create(b.Context(), newLaunch())
			return err
		})
		held = max(held, liveHeap()-before)

		start := time.Now()
		next := open(b, options)
		listing += time.Since(start)
		if attempts, err := next.List(b.Context()); len(attempts) != pods {
			b.Fatalf("a new daemon found %d pods, %v", len(attempts), err)
		}
		next.close()

		each(&removing, func(i int) error { return boxes[i].Delete(b.Context()) })
	}
	b.ReportMetric(float64(b.N*pods)/creating.Seconds(), "created/s")
	b.ReportMetric(float64(b.N*pods)/removing.Seconds(), "removed/s")
	b.ReportMetric(listing.Seconds()*1000/float64(b.N), "ms-to-find-all")
	b.ReportMetric(held/(1<<10), "KiB-held")
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only ages what pools hold
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
