// Package progress shows a run as it goes: the running actions at the foot of a
// terminal, and a lasting line for each that ends.
package progress

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"nxd/pkg/document"
	"nxd/pkg/internal/console"
	"nxd/pkg/internal/plain"
	"nxd/pkg/internal/render"
)

// Display is safe for concurrent use.
type Display struct {
	console *console.Console
	run     string
	total   int
	began   time.Time
	stop    chan struct{}
	drawing sync.WaitGroup

	mu            sync.Mutex
	running       []*activity
	ended, failed int
}

type activity struct {
	action *document.Action
	began  time.Time
	latest string
}

// Start begins to show a run of total actions. The caller calls Stop.
func Start(c *console.Console, run string, total int) *Display {
	d := &Display{console: c, run: run, total: total, began: time.Now(), stop: make(chan struct{})}
	if c.Live() {
		d.drawing.Go(func() {
			for tick := time.Tick(100 * time.Millisecond); ; {
				select {
				case <-d.stop:
					return
				case <-tick:
					c.Status(d.lines()...)
				}
			}
		})
	}
	return d
}

// Stop clears the transient lines.
func (d *Display) Stop() {
	close(d.stop)
	d.drawing.Wait()
	d.console.Status()
}

func (d *Display) lines() []string {
	const shown = 10
	d.mu.Lock()
	defer d.mu.Unlock()
	head := fmt.Sprintf("%d/%d done, %d running", d.ended, d.total, len(d.running))
	if d.failed > 0 {
		head += fmt.Sprintf(", %d failed", d.failed)
	}
	lines := []string{fmt.Sprintf("%s, %s", head, time.Since(d.began).Truncate(time.Second))}
	for _, a := range d.running[:min(len(d.running), shown)] {
		lines = append(lines, fmt.Sprintf("%5s %s  %s", time.Since(a.began).Truncate(time.Second), a.action.ID, a.latest))
	}
	return lines
}

func (d *Display) event(kind string, action *document.Action, message string) console.Event {
	return console.Event{Event: kind, Run: d.run, Action: action.ID, Resource: action.Resource, Message: message}
}

// Started shows that an action began. Without a terminal that is a line, so a log shows what a run hung on.
func (d *Display) Started(action *document.Action) {
	d.mu.Lock()
	d.running = append(d.running, &activity{action: action, began: time.Now()})
	d.mu.Unlock()
	line := ""
	if d.console.Verbose || !d.console.Live() && !d.console.Quiet {
		line = fmt.Sprintf("%-10s %s", "started", plain.Line(action.ID))
	}
	d.console.Emit(d.event("started", action, action.Summary), line)
}

// Log shows a running action's latest step.
func (d *Display) Log(action *document.Action, text string) {
	d.mu.Lock()
	if i := d.find(action); i >= 0 {
		d.running[i].latest = text
	}
	d.mu.Unlock()
	line := ""
	if d.console.Verbose {
		line = d.console.Style.Dim(fmt.Sprintf("%-10s %s: %s", "", plain.Line(action.ID), indent(text)))
	}
	d.console.Emit(d.event("log", action, text), line)
}

func (d *Display) find(action *document.Action) int {
	return slices.IndexFunc(d.running, func(a *activity) bool { return a.action == action })
}

func indent(text string) string {
	return strings.ReplaceAll(strings.TrimRight(console.Clean(text), "\n"), "\n", "\n    ")
}

// Ended shows an action's outcome.
func (d *Display) Ended(action *document.Action, outcome document.Outcome) {
	event := d.event("finished", action, outcome.Error)
	event.Status, event.Code = string(outcome.Status), outcome.Code
	d.mu.Lock()
	if i := d.find(action); i >= 0 {
		event.Seconds = time.Since(d.running[i].began).Round(time.Millisecond).Seconds()
		d.running = slices.Delete(d.running, i, i+1)
	}
	if d.ended++; outcome.Status == document.Failed {
		d.failed++
	}
	d.mu.Unlock()
	note := fmt.Sprintf("%.1fs", event.Seconds)
	switch {
	case outcome.AlreadyDone:
		note = "already done"
	case outcome.WaitedOn != "":
		note = "waited on " + outcome.WaitedOn
	case outcome.Code != "":
		note = "refused: " + outcome.Code
	}
	style := d.console.Style
	line := render.Paint(style, outcome.Status, fmt.Sprintf("%-10s", outcome.Status)) + " " + plain.Line(action.ID) + style.Dim(" ("+plain.Line(note)+")")
	if outcome.Error != "" {
		line += "\n    " + indent(outcome.Error)
	}
	if d.console.Quiet && outcome.Status != document.Failed {
		line = ""
	}
	d.console.Emit(event, line)
}
