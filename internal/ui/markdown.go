package ui

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/diff"
)

const (
	// commentLimit is GitHub's, in characters. Counting bytes stays below it.
	commentLimit = 65536
	// commentMarker lets a pipeline find its earlier comment.
	commentMarker = "<!-- llmkube diff -->"
)

// code makes any text inert in Markdown and HTML. As code, it mentions nobody and links nowhere.
func code(text string) string {
	var escaped strings.Builder
	for _, r := range Inert(text) {
		if r < unicode.MaxASCII && !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(" -./,;=()", r) {
			fmt.Fprintf(&escaped, "&#%d;", r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return "<code>" + escaped.String() + "</code>"
}

// comment is a text that takes no more than fits.
type comment struct{ strings.Builder }

// section adds the parts that leave a reserve free, and says how many did not.
func (c *comment) section(parts []string, reserve int, noun string) {
	left := 0
	for _, part := range parts {
		if c.Len()+len(part) > commentLimit-reserve {
			left++
		} else {
			c.WriteString(part)
		}
	}
	if left > 0 {
		fmt.Fprintf(c, "\n_Not shown, for lack of room: %s._\n", Count(left, noun))
	}
	c.WriteString("\n")
}

// Markdown returns a plan as a pull-request comment. The costliest services come first, in case not all fit.
func Markdown(plan *diff.Plan) string {
	var c comment
	services := slices.Clone(plan.Services)
	slices.SortStableFunc(services, func(a, b diff.Consequence) int { return severity(b) - severity(a) })
	var rows, findings, details []string
	for _, service := range services {
		rows = append(rows, markdownRow(service))
	}
	if rows != nil {
		c.WriteString("| " + strings.Join(consequenceColumns, " | ") + " |\n")
		c.WriteString(strings.Repeat("|---", len(consequenceColumns)) + "|\n")
		c.section(rows, commentLimit/2, "service")
	}
	fmt.Fprintf(&c, "**llmkube:** %s.", Summary(plan, false))
	if plan.Local {
		c.WriteString(" No API server has checked this.")
	}
	c.WriteString("\n\n")
	for _, note := range serviceNotes(plan) {
		findings = append(findings, "- "+code(note)+"\n")
	}
	for _, problem := range plan.Problems {
		if problem.Severity != v1alpha1.SeverityNote {
			findings = append(findings, "- "+code(problem.String())+"\n")
		}
	}
	c.section(findings, commentLimit/4, "remark")
	for _, change := range plan.Changes {
		if change.Action != diff.Unchanged {
			details = append(details, markdownDetails(change))
		}
	}
	c.section(details, 200, "object")
	return c.String() + commentMarker + "\n"
}

func severity(c diff.Consequence) int {
	switch {
	case c.Outage:
		return 2
	case c.Restart:
		return 1
	}
	return 0
}

func markdownRow(service diff.Consequence) string {
	cells := consequenceCells(service)
	for i, cell := range cells {
		// The other columns hold only our own words.
		if title := consequenceColumns[i]; cell != "-" && (title == "Service" || title == "GPUs" || title == "Overrules") {
			cells[i] = code(cell)
		} else if title == "Outage" && service.Outage {
			cells[i] = "**" + cell + "**"
		}
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

var backticks = regexp.MustCompile("`+")

func markdownDetails(change diff.Change) string {
	var body strings.Builder
	for _, remark := range remarks(change) {
		body.WriteString("# " + Inert(remark) + "\n")
	}
	for _, line := range fieldLines(change) {
		if path, isPath := strings.CutPrefix(line, "@"); isPath {
			line = "@@ " + path + " @@"
		}
		body.WriteString(Inert(line) + "\n")
	}
	fence := "```"
	for _, run := range backticks.FindAllString(body.String(), -1) {
		if len(run) >= len(fence) {
			fence = run + "`"
		}
	}
	return fmt.Sprintf("<details><summary>%s %s</summary>\n\n%sdiff\n%s%s\n\n</details>\n",
		change.Action, code(change.Object.String()), fence, &body, fence)
}
