package wire

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"allot.dev/allot/internal/model"
)

// Signal is the name of a signal without its SIG.
type Signal string

// Signals are those that a job may choose as its notice.
var Signals = []Signal{"TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "URG", "CONT", "ALRM", "XCPU"}

// The numbers are Linux's, which is what scripts written for Slurm mean.
var signalNumbers = map[string]Signal{
	"1": "HUP", "2": "INT", "3": "QUIT", "10": "USR1", "12": "USR2", "14": "ALRM", "15": "TERM", "18": "CONT", "23": "URG", "24": "XCPU",
}

// ParseSignal reads USR1, SIGUSR1 or 10. After an @ may come how long before the time limit it is sent: 90 or 5m.
func ParseSignal(text string) (signal Signal, lead model.Duration, err error) {
	name, before, timed := strings.Cut(text, "@")
	signal = cmp.Or(signalNumbers[name], Signal(strings.TrimPrefix(strings.ToUpper(name), "SIG")))
	if !slices.Contains(Signals, signal) {
		return "", 0, fmt.Errorf("signal %q cannot be a notice; write one of %v", name, Signals)
	}
	if timed && before != "" && strings.Trim(before, "0123456789") == "" {
		before += "s"
	}
	if timed {
		lead, err = model.ParseDuration(before)
	}
	return signal, lead, err
}
