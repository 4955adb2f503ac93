package convert

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/resource"
)

type converter func([]config.Source, Options) (*Result, error)

var converters = map[string]converter{
	"slurm": Slurm, "yarn": YARN, "volcano": Volcano, "kueue": Kueue, "kai": KAI,
	"sacct": func(sources []config.Source, _ Options) (*Result, error) { return Sacct(sources, SacctOptions{}) },
}

var testCapacity = resource.List{resource.GPU: 100 * resource.Whole, resource.CPU: 1000 * resource.Whole, resource.Memory: 1000 << 30}

// example is a file of testdata, whose name begins with its scheduler's. Beside the input it holds
// "want", the result without comments, and "warnings", a part of each warning in order. Both are worked out by hand.
type example struct {
	name, scheduler string
	sources         []config.Source
	want            string
	warnings        []string
}

func examples(t testing.TB) (all []example) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		e := example{name: strings.TrimSuffix(filepath.Base(path), ".txtar")}
		e.scheduler, _, _ = strings.Cut(e.name, "-")
		for _, file := range archive.Files {
			switch file.Name {
			case "want":
				e.want = string(file.Data)
			case "warnings":
				e.warnings = strings.Split(strings.TrimSpace(string(file.Data)), "\n")
			default:
				e.sources = append(e.sources, config.Source{Name: file.Name, Data: file.Data})
			}
		}
		all = append(all, e)
	}
	if len(all) == 0 {
		t.Fatal("testdata is empty")
	}
	return all
}

func (e example) convert(t *testing.T) *Result {
	t.Helper()
	options := Options{Capacity: testCapacity}
	if strings.Contains(e.name, "partitions") {
		options.Queues = ByPartition
	}
	result, err := converters[e.scheduler](e.sources, options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func withoutComments(text []byte) string {
	var kept strings.Builder
	for line := range strings.Lines(string(text)) {
		if code, _, _ := strings.Cut(line, "# "); code != "" {
			kept.WriteString(strings.TrimRight(code, " \n") + "\n")
		}
	}
	return kept.String()
}

func TestExamples(t *testing.T) {
	for _, e := range examples(t) {
		t.Run(e.name, func(t *testing.T) {
			result := e.convert(t)
			if diff := cmp.Diff(strings.Split(e.want, "\n"), strings.Split(withoutComments(result.Text), "\n")); diff != "" {
				t.Error(diff)
			}
			if !slices.EqualFunc(result.Warnings, e.warnings, func(got config.Fault, want string) bool { return strings.Contains(got.String(), want) }) {
				t.Errorf("the warnings are\n%v\nbut should hold\n%s", result.Warnings, strings.Join(e.warnings, "\n"))
			}
		})
	}
}

func TestFilesSavedOnWindows(t *testing.T) {
	for _, e := range examples(t) {
		want := e.convert(t)
		for i, source := range e.sources {
			e.sources[i].Data = nil
			for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(string(source.Data), "\n", "\r\n"))) {
				e.sources[i].Data = append(e.sources[i].Data, byte(unit), byte(unit>>8))
			}
		}
		if diff := cmp.Diff(want, e.convert(t)); diff != "" {
			t.Errorf("%s: %s", e.name, diff)
		}
	}
}

func one(text string) []config.Source { return []config.Source{{Name: "f", Data: []byte(text)}} }

func hadoop(pairs ...string) string {
	text := "<configuration>\n"
	for pair := range slices.Chunk(pairs, 2) {
		text += fmt.Sprintf("<property><name>%s%s</name><value>%s</value></property>\n", yarnPrefix, pair[0], pair[1])
	}
	return text + "</configuration>\n"
}

func manifest(group, kind, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: %s/v1, kind: %s, metadata: {name: %s}, spec: %s}\n", group, kind, name, spec)
}

func TestFaults(t *testing.T) {
	volcano := func(name, spec string) string { return manifest("scheduling.volcano.sh", "Queue", name, spec) }
	for _, c := range []struct{ scheduler, input, want string }{
		{"slurm", "", "no nodes, partitions or accounts"},
		{"slurm", "NodeName=a\nkind: Queue", `f:2: "kind: Queue" is neither`},
		{"slurm", "NodeName= CPUs=4", "NodeName needs a name"},
		{"slurm", "NodeName=n[1-", "write a host list"},
		{"slurm", "NodeName=n[1-999][1-999]", "more nodes than Allot takes"},
		{"slurm", "NodeName=n[1-2]\nNodeName=n2", `f:2: node "n2" is declared twice`},
		{"slurm", "NodeName=n Gres=gpu:2000", "at most 1024 GPUs"},
		{"slurm", "PartitionName=p MaxTime=2h", "f:1: MaxTime=2h: write minutes"},
		{"slurm", "Parent - 'x'\nUser - 'u'", `f:2: its Parent, "x", is no account`},
		{"slurm", "Account - 'a':GrpTRES=gres/gpu=many", `"many" is not a count`},
		{"yarn", hadoop("root.queues", "a", "root.a.capacity", "100"), "f:3: " + yarnPrefix + "root.a.capacity is 100, a share of the cluster's size; give that, like --capacity"},
		{"yarn", hadoop("root.queues", "a", "root.a.capacity", "[memory=1w]"), "the cluster's memory"},
		{"yarn", hadoop("root.queues", "a", "root.a.capacity", "half"), `"half" is not a number`},
		{"yarn", hadoop("root.queues", "a", "root.a.capacity", "[vcores=8]", "root.a.queues", "x,y", "root.a.x.capacity", "60", "root.a.y.capacity", "60"), "add up to 120%"},
		{"yarn", "<allocations/>", "Fair Scheduler"},
		{"yarn", "<configuration>\n<property>\n</configuration>", "f:3: this is not valid XML"},
		{"volcano", volcano("a", "{parent: b}") + volcano("b", "{parent: a}"), "form a circle"},
		{"volcano", volcano("a", "{}") + volcano("a", "{}"), `f:4: Queue "a" is also at f:2`},
		{"volcano", volcano("a", "{deserved: {cpu: lots}}"), `spec.deserved.cpu: "lots" is not a quantity`},
		{"volcano", volcano("a", "{weight: 1, weight: 2}"), "given twice"},
		{"kai", volcano("a", "{}"), "there is no Queue of scheduling.run.ai"},
		{"kueue", "just words", "not a Kubernetes object"},
		{"kueue", manifest("kueue.x-k8s.io", "ClusterQueue", "a", "{stopPolicy: Stop}"), "write one of None, Hold, HoldAndDrain"},
		{"sacct", "1|00:10:00\n", "there is no header"},
		{"sacct", "JobID    Elapsed\n-------- --------\n1 00:10:00\n", "export again with -P"},
		{"sacct", "JobID|State\n1|COMPLETED\n", "add Elapsed"},
		{"sacct", "JobID|Elapsed\n1|00:00:00\n", "no job here ever ran"},
		{"sacct", "JobID|Elapsed|AllocTRES\n1|00:10:00\n", "f:2: this line has 2 cells, and the header has 3"},
		{"sacct", "JobID|Submit|Elapsed\n1|0026-03-02T09:00:00|00:10:00\n", "not a date from 1970"},
		{"sacct", "JobID,Elapsed\n1,10:30\n", "could end in minutes or in seconds"},
		{"sacct", "JobID,Submit,Elapsed\n1,01/02/2026 09:00,00:10:00\n", "f:2: 01/02/2026 09:00 could have the day or the month first"},
		{"sacct", "JobID,State,Elapsed\n1.2E+07,COMPLETED,00:10:00\n", "JobID"},
		{"sacct", "JobID|JobName|Comment|Elapsed\n1|a|b|c|00:10:00\n", "more than one column"},
	} {
		result, err := converters[c.scheduler](one(c.input), Options{})
		if err == nil || result != nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s of %q gives %v, not %q", c.scheduler, c.input, err, c.want)
		}
	}
}

func TestYARNWeightsNeedNoCapacity(t *testing.T) {
	result, err := YARN(one(hadoop("root.queues", "a,b", "root.a.capacity", "3w", "root.b.capacity", "1w")), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := withoutComments(result.Text), "policy:\n  rebalance: true\n  halfLife: 0s\nqueues:\n  - name: a\n    weight: 3\n    order: fifo\n  - name: b\n    order: fifo\n"; got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestHostLists(t *testing.T) {
	for list, want := range map[string]string{
		"a,b": "a b", "n[08-10,3]": "n08 n09 n10 n3", "n[9-10]x,m": "n9x n10x m", "r[1-2]g[0-1]": "r1g0 r1g1 r2g0 r2g1",
	} {
		if hosts, err := expandHosts(list, 10); err != nil || strings.Join(hosts, " ") != want {
			t.Errorf("%s gives %v, %v", list, hosts, err)
		}
	}
}

// fuzzImport holds that input is either refused with faults, or gives what Allot reads.
func fuzzImport(f *testing.F, scheduler string) {
	for _, e := range examples(f) {
		if e.scheduler != scheduler {
			continue
		}
		var joined []byte
		for _, source := range e.sources {
			f.Add(source.Data)
			joined = append(joined, source.Data...)
		}
		f.Add(joined)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		result, err := converters[scheduler](one(string(data)), Options{Capacity: testCapacity})
		if faults, ok := errors.AsType[config.Faults](err); ok && len(faults) > 0 {
			return
		} else if err != nil {
			t.Fatalf("%T: %v", err, err)
		}
		if scheduler == "sacct" {
			_, err = config.Parse("", nil, config.Source{Name: "jobs.csv", Data: result.Text})
		} else {
			_, err = config.Parse("allot.yaml", result.Text)
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, result.Text)
		}
	})
}

func FuzzSlurm(f *testing.F)   { fuzzImport(f, "slurm") }
func FuzzSacct(f *testing.F)   { fuzzImport(f, "sacct") }
func FuzzYARN(f *testing.F)    { fuzzImport(f, "yarn") }
func FuzzVolcano(f *testing.F) { fuzzImport(f, "volcano") }
func FuzzKueue(f *testing.F)   { fuzzImport(f, "kueue") }
func FuzzKAI(f *testing.F)     { fuzzImport(f, "kai") }
