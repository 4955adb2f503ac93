package cli

import (
	"strings"
	"testing"
)

func TestTableAlignsWideTextAndDisarmsControls(t *testing.T) {
	table := newTable("NAME", ">GPU", "NOTE")
	table.add("训练", "8", "")
	table.add("a\x1b[2J\n", "0.5", "x\u202e\xff")
	table.add("", "", "z")
	var got strings.Builder
	if err := table.print(&got); err != nil {
		t.Fatal(err)
	}
	want := `NAME        GPU  NOTE
训练          8
a\x1b[2J\n  0.5  x\u202e` + "\ufffd" + `
-             -  z
`
	if got.String() != want {
		t.Errorf("got\n%s\nwant\n%s", got.String(), want)
	}
}
