package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "rewrite the generated documents")

func eachCommand(parent *cobra.Command, visit func(*cobra.Command)) {
	for _, cmd := range parent.Commands() {
		if cmd.IsAvailableCommand() {
			visit(cmd)
			eachCommand(cmd, visit)
		}
	}
}

func TestReference(t *testing.T) {
	const path, heading = "../../docs/commands.md", "\n## Reference\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var index, sections strings.Builder
	eachCommand(newRoot(), func(cmd *cobra.Command) {
		name := cmd.CommandPath()
		if cmd.HasSubCommands() {
			return
		}
		fmt.Fprintf(&index, "| [`%s`](#%s) | %s |\n", strings.TrimPrefix(name, "allot "), strings.ReplaceAll(name, " ", "-"), cmd.Short)
		about := cmd.Long
		if about == "" {
			about = cmd.Short + "."
		}
		if server := cmd.Flags().Lookup("server"); server != nil {
			server.Hidden = true
		}
		usage := strings.TrimRight(cmd.UseLine()+"\n"+cmd.Flags().FlagUsages(), "\n")
		example := strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n")
		fmt.Fprintf(&sections, "\n### %s\n\n%s\n\n```sh\n%s\n```\n\n```text\n%s\n```\n", name, about, example, usage)
	})
	want, _, _ := strings.Cut(string(page), heading)
	want += heading + "\n| Command | Purpose |\n|---|---|\n" + index.String() + sections.String()
	if *update {
		err = os.WriteFile(path, []byte(want), 0o644)
	} else if diff := cmp.Diff(string(page), want); diff != "" {
		t.Errorf("%s is out of date; run go test ./internal/cli -run Reference -update\n%s", path, diff)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestExamplesUseFlagsThatExist(t *testing.T) {
	eachCommand(newRoot(), func(cmd *cobra.Command) {
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			_, call, _ := strings.Cut(line, "allot ")
			call, _, _ = strings.Cut(call, "$(")
			call, _, _ = strings.Cut(call, " | ")
			found, args, err := newRoot().Find(strings.Fields(call))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err != nil {
				t.Errorf("%s: %v", strings.TrimSpace(line), err)
			}
		}
	})
}
