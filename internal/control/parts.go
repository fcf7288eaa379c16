package control

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// answering is the folder of a run that can be asked: dir itself, or where nodes share it, the first of its parts
// to answer. That node passes a command on to the others.
func answering(ctx context.Context, dir string) (string, error) {
	entries, err := os.ReadDir(filepath.Join(dir, "parts"))
	if _, single := os.Stat(filepath.Join(dir, ledgerFolder)); err != nil || single == nil {
		return dir, nil //nolint:nilerr // ask says what is wrong with it
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		part string
		err  error
	}
	attempts, asked := make(chan attempt, len(entries)), 0
	for _, entry := range entries {
		part := filepath.Join(dir, "parts", entry.Name())
		if _, err := os.Stat(filepath.Join(part, addressFile)); err != nil {
			continue
		}
		asked++
		go func() {
			answer, err := ask(ctx, part, Request{Command: "status"})
			if err == nil && answer.Error != "" {
				err = errors.New(answer.Error)
			}
			attempts <- attempt{part, err}
		}()
	}
	err = errors.New("it has ended, or none of its nodes has a share here; see `pipeline report`")
	for range asked {
		a := <-attempts
		if err = a.err; err == nil {
			return a.part, nil
		}
	}
	return "", fmt.Errorf("no node of the run in %q answers: %w", dir, err)
}

// Token makes any text one part of a subject, or the name of a file.
func Token(text string) string { return token(text) }
