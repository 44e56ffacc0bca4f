package main

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// report is the results on one engine.
type report struct {
	title   string
	results []result
}

type result struct {
	workload workload
	times    map[string]time.Duration // by side; nil if the workload failed
}

func render(o options, reports []report) string {
	var b strings.Builder
	fmt.Fprintf(&b, "`%s`: %d customers, %d orders and %d items.\n\nHardware: %s.\n\n", o.command,
		o.scale.Customers, o.scale.Orders, o.scale.Items, hardware())
	b.WriteString("Times are medians in milliseconds. \"vs\" is that side's time divided by federate's: above 1, federate is faster.\n")
	for _, r := range reports {
		fmt.Fprintf(&b, "\n### %s\n", r.title)
		rivals := slices.Concat([]string{hand, one}, peerNames)
		b.WriteString(r.table("Read", rivals, true, func(w workload) bool { return w.group == reads }))
		b.WriteString(r.table("Point query", rivals, false, func(w workload) bool { return w.group == variants }))
		b.WriteString(r.table("Small fan-out", []string{relaxed, hand}, false, func(w workload) bool { return w.smallFanOut }))
		b.WriteString(r.table("Write", rivals, false, func(w workload) bool { return w.group == writes }))
	}
	return b.String()
}

// table sets federate beside those of the rivals that ran any of the included workloads.
func (r report) table(heading string, rivals []string, withMean bool, include func(workload) bool) string {
	results := slices.DeleteFunc(slices.Clone(r.results), func(r result) bool { return !include(r.workload) })
	if len(results) == 0 {
		return ""
	}
	times := [][]string{{heading, "---"}, {federation, "--:"}}
	for _, r := range results {
		own := "failed"
		if r.times != nil {
			own = milliseconds(r.times[federation])
		}
		times[0], times[1] = append(times[0], r.workload.name), append(times[1], own)
	}
	var ratios [][]string
	for _, rival := range rivals {
		theirs, ratio := []string{rival, "--:"}, []string{"vs " + rival, "--:"}
		ran, logSum := 0, 0.0
		for _, r := range results {
			t, ok := r.times[rival]
			if !ok {
				theirs, ratio = append(theirs, ""), append(ratio, "")
				continue
			}
			speedUp := float64(t) / float64(r.times[federation])
			theirs, ratio = append(theirs, milliseconds(t)), append(ratio, digits(speedUp, 2))
			ran, logSum = ran+1, logSum+math.Log(speedUp)
		}
		if ran == 0 {
			continue
		}
		if withMean {
			ratio = append(ratio, "**"+digits(math.Exp(logSum/float64(ran)), 2)+"**")
		}
		times, ratios = append(times, theirs), append(ratios, ratio)
	}
	if withMean {
		times[0] = append(times[0], "geometric mean")
	}
	return "\n" + markdown(append(times, ratios...))
}

// markdown lays columns out side by side, padded for a terminal. The first is the longest.
func markdown(columns [][]string) string {
	lines := make([]string, len(columns[0]))
	for i, column := range columns {
		width := len(slices.MaxFunc(column, func(a, b string) int { return len(a) - len(b) }))
		if i == 0 {
			width = -width
		}
		for line := range lines {
			cell := ""
			if line < len(column) {
				cell = column[line]
			}
			lines[line] += fmt.Sprintf("| %*s ", width, cell)
		}
	}
	return strings.Join(lines, "|\n") + "|\n"
}

func milliseconds(d time.Duration) string { return digits(d.Seconds()*1000, 3) }

// digits writes a positive number with three significant digits, but at most the given decimals.
func digits(x float64, decimals int) string {
	return strconv.FormatFloat(x, 'f', min(decimals, max(0, 2-int(math.Floor(math.Log10(x))))), 64)
}

func hardware() string {
	text := fmt.Sprintf("%d cores", runtime.NumCPU())
	if model := procField("cpuinfo", "model name"); model != "" {
		text += " of " + model
	}
	if kB, err := strconv.Atoi(strings.TrimSuffix(procField("meminfo", "MemTotal"), " kB")); err == nil {
		text += fmt.Sprintf(", %d GiB of memory", (kB+1<<19)>>20)
	}
	return fmt.Sprintf("%s, %s/%s, %s", text, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// procField is empty where the system has no such file or field.
func procField(file, name string) string {
	content, _ := os.ReadFile("/proc/" + file)
	if match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*)$`).FindSubmatch(content); match != nil {
		return string(match[1])
	}
	return ""
}
