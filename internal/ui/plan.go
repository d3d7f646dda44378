package ui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
)

var actionSigns = map[diff.Action]string{
	diff.Create: "+", diff.Update: "~", diff.Adopt: "~", diff.Replace: "!", diff.Delete: "-",
}

func (p *Printer) actionStyle(action diff.Action) lipgloss.Style {
	switch action {
	case diff.Create:
		return p.green
	case diff.Delete, diff.Replace:
		return p.red
	}
	return p.yellow
}

// Diff prints a plan's changes field by field, and then what they mean.
func (p *Printer) Diff(plan *diff.Plan) {
	for _, change := range plan.Changes {
		if change.Action == diff.Unchanged {
			continue
		}
		p.println(p.actionStyle(change.Action).Bold(true).Render(Inert(heading(change))))
		for _, remark := range remarks(change) {
			p.println("    ", p.yellow.Render("# "+Inert(remark)))
		}
		for _, line := range fieldLines(change) {
			style := map[byte]lipgloss.Style{'+': p.green, '-': p.red, ' ': p.grey, '@': p.bold}[line[0]]
			p.println("    ", style.Render(Inert(strings.TrimPrefix(line, "@"))))
		}
		p.println()
	}
	p.Consequences(plan)
}

func heading(change diff.Change) string {
	return fmt.Sprintf("%s %s (%s)", actionSigns[change.Action], change.Object, change.Action)
}

func remarks(change diff.Change) []string {
	all := slices.Clone(change.Notes)
	for _, overruled := range change.Overruled {
		all = append(all, "overrules "+overruled.Manager+": "+strings.Join(overruled.Fields, ", "))
	}
	if change.Unchecked != "" {
		all = append(all, "not checked by the server: "+change.Unchecked)
	}
	return all
}

// Consequences prints one row for each service that changes.
func (p *Printer) Consequences(plan *diff.Plan) {
	if len(plan.Services) == 0 {
		return
	}
	rows := [][]string{slices.Clone(consequenceColumns)}
	for i, title := range rows[0] {
		rows[0][i] = p.bold.Render(strings.ToUpper(title))
	}
	for _, c := range plan.Services {
		row := consequenceCells(c)
		for i, cell := range row {
			row[i] = Inert(cell)
		}
		row[1] = p.actionStyle(c.Action).Render(row[1])
		if c.Restart {
			row[2] = p.yellow.Render(row[2])
		}
		if c.Outage {
			row[3] = p.red.Render(row[3])
		}
		rows = append(rows, row)
	}
	for _, line := range table(rows) {
		p.println(line)
	}
	for _, note := range serviceNotes(plan) {
		p.println("  ", Inert(note))
	}
}

var consequenceColumns = []string{"Service", "Change", "Pods", "Outage", "Weights", "GPUs", "Overrules"}

var weightsWords = map[diff.Weights]string{
	diff.WeightsNone:      "no download",
	diff.WeightsKept:      "kept",
	diff.WeightsFetched:   "download",
	diff.WeightsIfMissing: "download if not cached",
}

func consequenceCells(c diff.Consequence) []string {
	outage := "no"
	if c.Outage {
		outage = "yes"
	}
	weights := weightsWords[c.Weights]
	if c.DownloadBytes > 0 {
		gigabytes := max(0.1, float64(c.DownloadBytes)/1e9)
		weights = strings.Replace(weights, "download", fmt.Sprintf("download %.1f GB", gigabytes), 1)
	}
	overruled := orDash(strings.Join(c.Overruled, ", "))
	return []string{serviceName(c), string(c.Action), describePods(c), outage, weights, describeGPUs(c.GPUs), overruled}
}

func serviceName(c diff.Consequence) string { return strings.TrimPrefix(c.Namespace+"/"+c.Name, "/") }

// serviceNotes says each note once, since one edit of a fleet gives many services the same.
func serviceNotes(plan *diff.Plan) []string {
	var notes []string
	services := map[string][]string{}
	for _, c := range plan.Services {
		if c.OnlyLoad {
			c.Notes = append(slices.Clip(c.Notes), "the outage lasts one load")
		}
		for _, note := range c.Notes {
			if services[note] == nil {
				notes = append(notes, note)
			}
			services[note] = append(services[note], c.Name)
		}
	}
	for i, note := range notes {
		names := services[note]
		if len(names) > 3 {
			names = append(names[:2], fmt.Sprintf("and %d more", len(names)-2))
		}
		notes[i] = strings.Join(names, ", ") + ": " + note
	}
	return notes
}

func describePods(c diff.Consequence) string {
	var parts []string
	if c.Restart {
		parts = append(parts, "restart")
	}
	if added := c.ReplicasAfter - c.ReplicasBefore; added > 0 {
		parts = append(parts, fmt.Sprint("start ", added))
	} else if added < 0 {
		parts = append(parts, fmt.Sprint("stop ", -added))
	}
	if parts == nil {
		return "no restart"
	}
	return strings.Join(parts, ", ")
}

func describeGPUs(gpus map[string]int64) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(gpus)) {
		if count := gpus[name]; count > 0 {
			parts = append(parts, fmt.Sprintf("takes %d %s", count, name))
		} else {
			parts = append(parts, fmt.Sprintf("frees %d %s", -count, name))
		}
	}
	return orDash(strings.Join(parts, ", "))
}

func orDash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}

var pastTense = map[diff.Action]string{
	diff.Create: "created", diff.Update: "updated", diff.Adopt: "adopted", diff.Replace: "replaced", diff.Delete: "deleted",
}

// Summary counts a plan's changes, as yet to do or as done. Which are done, only the events of its run tell.
func Summary(plan *diff.Plan, done bool, events ...apply.Event) string {
	made, terminating := map[diff.Action]int{}, len(plan.Terminating)
	for _, event := range events {
		if event.Terminating != "" {
			terminating++
		} else {
			made[event.Action]++
		}
	}
	var parts []string
	for _, action := range []diff.Action{diff.Create, diff.Update, diff.Adopt, diff.Replace, diff.Delete} {
		count := plan.Count(action)
		if done {
			count = made[action]
		}
		if count > 0 && done {
			parts = append(parts, fmt.Sprintf("%d %s", count, pastTense[action]))
		} else if count > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", count, action))
		}
	}
	if terminating > 0 {
		parts = append(parts, fmt.Sprintf("%d terminating", terminating))
	}
	unchanged := plan.Count(diff.Unchanged)
	written := made[diff.Create] + made[diff.Update] + made[diff.Adopt] + made[diff.Replace]
	if left := len(plan.Changes) - unchanged - plan.Count(diff.Delete) - written; done && left > 0 {
		parts = append(parts, fmt.Sprintf("%d not applied", left))
	}
	if parts == nil {
		return "no changes (" + Count(unchanged, "object") + ")"
	}
	if unchanged > 0 {
		parts = append(parts, fmt.Sprintf("%d unchanged", unchanged))
	}
	return strings.Join(parts, ", ")
}

// Done prints what was done to one object.
func (p *Printer) Done(event apply.Event, suffix string) {
	outcome := cmp.Or(Inert(event.Terminating), pastTense[event.Action])
	p.println(Inert(event.Object.String()), " ", p.actionStyle(event.Action).Render(outcome), suffix)
}
