package placement

import "testing"

func TestFractionsAndWholeCardsShareTheBooks(t *testing.T) {
	f := cluster(t, machine("n", "", "gpu=3"))
	f.one("gpu=1", "n[0]")
	f.one("gpu=0.6", "n[1]")
	f.one("gpu=0.6", "n[2]")
	f.one("gpu=0.6", "")
	f.one("gpu=0.4", "n[1]")
	f.one("gpu=0.4", "n[2]")
	f.one("gpu=0.001", "")
}

func TestSmallJobsLeaveWholeNodes(t *testing.T) {
	f := cluster(t, machine("n-10", "", "gpu=4"), machine("n-2", "", "gpu=4"), machine("n-1", "", "gpu=4"))
	f.one("gpu=2", "n-1[0 1]")
	f.one("gpu=2", "n-1[2 3]")
	f.expect(f.request(needs("gpu=4"), 2, "node"), "")
	f.expect(f.request(needs("gpu=4"), 2, ""), "n-2[0 1 2 3] n-10[0 1 2 3]")
}

func TestJobsWithoutGPUsKeepOffThem(t *testing.T) {
	f := cluster(t, machine("gpu", "", "gpu=8 cpu=64"), machine("plain", "", "cpu=96"))
	for range 3 {
		f.one("cpu=32", "plain")
	}
	f.one("cpu=32", "gpu")
}

func TestUnlikeWorkersBacktrack(t *testing.T) {
	f := cluster(t, machine("a", "", "gpu=1 cpu=8", "rack", "r"), machine("b", "", "gpu=1 cpu=2", "rack", "r"))
	r := f.request(needs("cpu=8"), 1, "rack")
	r.Parts = append(r.Parts, f.request(needs("gpu=1 cpu=1"), 1, "").Parts...)
	f.expect(r, "a b[0]")
}
