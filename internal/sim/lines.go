package sim

import (
	"encoding/json"
	"io"

	"allot.dev/allot/internal/model"
)

// EventLines returns an Options.OnEvent that writes each event as a line of JSON.
// A job's id is written only where its name does not tell it from the others.
func EventLines(w io.Writer) func(*model.Event) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return func(e *model.Event) error {
		line := *e
		if string(line.ID) == line.Job {
			line.ID = ""
		}
		if string(line.ForID) == line.For {
			line.ForID = ""
		}
		return encoder.Encode(&line)
	}
}
