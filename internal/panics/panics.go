// Package panics keeps a bug in one piece of work from ending the process.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Reason is the label under which a panic is counted.
const Reason = "Panic"

// Error is a panic that was caught.
type Error struct {
	Value any
	Stack string
}

func (e *Error) Error() string {
	return fmt.Sprintf("internal error: %v; this is a bug in llmkube, please report it", e.Value)
}

// Recover turns a panic into the error of the function that defers it.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = &Error{Value: value, Stack: string(debug.Stack())}
	}
}

// Guard returns a function that fails where the given one would panic. A goroutine needs its own.
func Guard(work func() error) func() error {
	return func() (err error) {
		defer Recover(&err)
		return work()
	}
}
