package main

import (
	"fmt"
	"os"
	"strings"
)

const (
	figuresStart = "<!-- figures: written by scripts/bench -write -->\n"
	figuresEnd   = "<!-- end of figures -->\n"
)

// splitPage returns the text on either side of a page's figures, without the markers.
func splitPage(path string) (before, after string, err error) {
	page, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(page), figuresStart)
	_, after, found := strings.Cut(rest, figuresEnd)
	if !found {
		return "", "", fmt.Errorf("%s has no place for figures; add the lines\n%s%s", path, figuresStart, figuresEnd)
	}
	return before, after, nil
}

func rewritePage(path, figures string) error {
	before, after, err := splitPage(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(before+figuresStart+"\n"+figures+"\n"+figuresEnd+after), 0o644)
}
