package manifest

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
)

var (
	// entryStart is a line's indentation and dashes, or all the blanks before a comment or the line's end.
	entryStart = regexp.MustCompile(`^(?:[ \t]*(?:#|$)| *(?:-[ \t]+)*)`)
	// blockHeader ends a line that opens a block of text. Its groups are the | or >, and the indicators.
	blockHeader = regexp.MustCompile(`(?:^|[:-][ \t])[ \t]*(?:[&!]\S*[ \t]+)*([|>])([-+1-9]{0,2})[ \t]*(?:[ \t]#.*)?$`)
	// loneValue is a value on a line of its own, which is neither a key nor an item.
	loneValue = regexp.MustCompile(`^ +\t[ \t]*(?:["'\[{]|-?[^\s:-](?:[^:]|:\S)*$)`)
)

// withoutIdleTabs rewrites the tabs that YAML 1.2 allows and the parser refuses: on blank lines, before
// comments and values, after dashes, and at the start of a block of text. Tabs that indent stay errors.
func withoutIdleTabs(text []byte) []byte {
	lines := bytes.Split(bytes.Clone(text), []byte("\n"))
	parent := 0 // the column of the last key or dash
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		start := len(entryStart.Find(line))
		if start > parent && loneValue.Match(line) {
			start = len(line) - len(bytes.TrimLeft(line, " \t"))
		} else if start < len(line) && !bytes.HasSuffix(line[:start], []byte("#")) {
			parent = parentColumn(line, start, parent)
		}
		copy(line, bytes.ReplaceAll(line[:start], []byte("\t"), []byte(" ")))
		if !bytes.HasSuffix(line[:start], []byte("#")) {
			i += passBlock(lines[i:], parent)
		}
	}
	return bytes.Join(lines, []byte("\n"))
}

// parentColumn returns the column of the key or dash that a value in or below this line belongs to.
func parentColumn(line []byte, start, previous int) int {
	rest := line[start:]
	dash := bytes.LastIndexByte(line[:start], '-')
	switch {
	case bytes.Contains(rest, []byte(": ")), bytes.Contains(rest, []byte(":\t")), bytes.HasSuffix(rest, []byte(":")):
		return start
	case dash >= 0:
		return dash
	}
	return previous
}

// passBlock returns the length of the block of text that the first line opens, if it does.
// Where the text begins with a tab, it states the block's indentation in that line.
func passBlock(lines [][]byte, parent int) (length int) {
	header := blockHeader.FindSubmatchIndex(lines[0])
	if header == nil {
		return 0
	}
	indent := 0
	if digit := bytes.Trim(lines[0][header[4]:header[5]], "+-"); len(digit) == 1 {
		indent = parent + int(digit[0]-'0')
	}
	for _, line := range lines[1:] {
		content := bytes.TrimLeft(line, " ")
		spaces := len(line) - len(content)
		outside := spaces <= parent || spaces < indent
		if outside && len(bytes.TrimLeft(content, "\t ")) > 0 {
			break
		}
		if !outside && len(content) > 0 && indent == 0 {
			indent = spaces
			if content[0] == '\t' && indent-parent <= 9 {
				lines[0] = slices.Concat(lines[0][:header[3]], []byte(strconv.Itoa(indent-parent)), lines[0][header[3]:])
			}
		}
		length++
	}
	return length
}
