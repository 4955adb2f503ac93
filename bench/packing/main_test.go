package main

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASmallTrace(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"openb_node_list_gpu_node": "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,2,T4\nb,8000,1024,4,G2\n",
		"openb_pod_list_thirds":    "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,100,1,1,600\n",
		"openb_pod_list_pairs":     "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\np,100,1,2,1000,G2|G2\n",
		"analysis_allo_discrete":   "workload,sc_policy,100\nopenb_pod_list_thirds,06-FGD,50\nopenb_pod_list_thirds,06-FGD,60\nopenb_pod_list_thirds,05-BestFit,40\n",
	} {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		if _, err := w.Write([]byte(text)); err != nil || w.Close() != nil || os.WriteFile(filepath.Join(dir, name+".csv.gz"), packed.Bytes(), 0o600) != nil {
			t.Fatal("cannot write", name)
		}
	}
	b, err := load(dir, nil)
	var out strings.Builder
	if err != nil {
		t.Fatal(err)
	} else if err := b.run(&out, 2); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"pairs - - 66.67 - 66.7% MISSED", "thirds 40.00 55.00 60.00 54.90 met -", "+5.00 met"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}
