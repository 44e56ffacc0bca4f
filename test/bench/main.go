// Command bench times federate beside hand-written Go, one database and its peers, and prints Markdown tables.
//
// Run it through scripts/bench, which starts its servers. docs/benchmark.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run writes the tables to out and its progress to log. A workload that fails does not stop the others.
func run(ctx context.Context, args []string, out, log io.Writer) (err error) {
	o, err := parseOptions(args, log)
	if err != nil {
		return err
	}
	if o.page != "" {
		if _, _, err := splitPage(o.page); err != nil {
			return err
		}
	}
	if o.servers {
		_, err := fmt.Fprintln(out, strings.Join(slices.DeleteFunc(slices.Clone(o.engines), func(name string) bool { return name == "sqlite" }), " "))
		return err
	}
	if o.profile != "" {
		file, createErr := os.Create(o.profile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	var reports []report
	var failures []error
	for _, name := range o.engines {
		r, err := benchmark(ctx, name, o, log)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
		if len(r.results) > 0 {
			reports = append(reports, r)
		}
	}
	if len(reports) == 0 {
		return errors.Join(failures...)
	}
	figures := render(o, reports)
	if _, err := io.WriteString(out, figures); err != nil {
		return err
	}
	if o.page == "" || len(failures) > 0 {
		return errors.Join(failures...)
	}
	return rewritePage(o.page, figures)
}

func benchmark(ctx context.Context, name string, o options, log io.Writer) (r report, err error) {
	fmt.Fprintf(log, "%s: loading\n", name)
	s, err := openSite(ctx, name, o)
	if err != nil {
		return report{}, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	r.title = s.version
	var failures []error
	for _, w := range o.workloads {
		fmt.Fprintf(log, "%s: %s\n", name, w.name)
		times, err := s.measure(ctx, w, o)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", w.name, err))
		}
		if ctx.Err() != nil {
			break
		}
		r.results = append(r.results, result{w, times})
	}
	return r, errors.Join(failures...)
}
