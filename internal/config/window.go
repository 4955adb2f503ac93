package config

import "allot.dev/allot/internal/model"

// window returns the times of a cordon that is announced beforehand, or nil for one that begins at once and lasts.
func (e *eventEntry) window(complain complaint) *model.Window {
	if e.From == nil && e.Until == nil {
		return nil
	}
	from, until := model.Value(e.From, e.At), model.Value(e.Until, model.Forever)
	switch {
	case until == model.Forever:
		complain("from", "a window must end; give until a time, such as 12h")
	case from < e.At:
		complain("from", "from is %s, before the window is announced at %s; raise from or lower at", from, e.At)
	case until <= from:
		complain("until", "until is %s, and the window begins at %s; both count from the start of the run, so raise until", until, from)
	}
	return &model.Window{From: model.Time(from), Until: model.Time(until)}
}
