package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"allot.dev/allot/bench/internal/measure"
	"allot.dev/allot/bench/internal/play"
	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/sim"
)

// variant is one way to replay a trace.
type variant string

const (
	// alone gives each queue its own nodes, in strict FIFO.
	alone     variant = "alone"
	byDefault variant = "default"
	// turns sets order: turns on every queue.
	turns variant = "turns"
	// unsaved lets no job checkpoint.
	unsaved variant = "unsaved"
)

// variants begin with the one that the others are compared with.
var variants = []variant{alone, byDefault, turns, unsaved}

// replay is one variant of a trace, as it was played.
type replay struct {
	*sim.Result
	file *config.File
	took measure.Span
}

func (t *trace) replay(name string, v variant, options settings) (r replay, err error) {
	if r.file, err = t.load(name, options.policy); err != nil {
		return r, err
	}
	run := sim.Run
	switch v {
	case alone:
		run = sim.RunStatic
	case turns:
		for i := range r.file.Config.Queues {
			r.file.Config.Queues[i].Order = model.OrderTurns
		}
	case unsaved:
		play.WithoutCheckpoints(r.file)
	case byDefault:
	}
	r.Result, r.took, err = play.Timed(run, r.file, options.limit)
	return r, err
}

func (b benchmark) replayTo(out io.Writer, t *trace, options settings) error {
	s := sheet{benchmark: b, trace: t, options: options, table: tabwriter.NewWriter(out, 40, 0, 3, ' ', 0)}
	for _, v := range variants {
		if len(options.variants) > 0 && !slices.Contains(options.variants, v) {
			continue
		}
		r, err := t.replay(b.name, v, options)
		if err != nil {
			return fmt.Errorf("%s: %w", v, err)
		}
		s.print(v, r)
		if err := s.table.Flush(); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(out)
	return err
}
