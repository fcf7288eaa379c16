package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
)

const datedLayout = "20060102T150405Z"

func runCommand() *cobra.Command {
	var f runFlags
	var node nodeFlags
	var dated bool
	c := &cobra.Command{
		Use:   "run CONFIG --out DIR",
		Short: "Observe live",
		Long: "Observe the UDP sources that a config names, until --duration, `pipeline ctl DIR stop` or a signal.\n" +
			"SIGINT and SIGTERM finish what has come and close every file; a second signal stops at once.",
		Example: "  pipeline run night.yaml --out night1 --duration 8h\n" +
			"  pipeline run night.yaml --out /data/nights --dated",
		Args: cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, paths []string) error {
			o, err := f.load(func() (*config.Config, error) { return config.Load(paths[0], f.sets) })
			if err != nil {
				return err
			}
			// A terminal that closes, or a pipe from the log that breaks, must not end the night.
			ignored := make(chan os.Signal, 1)
			signal.Notify(ignored, syscall.SIGHUP, syscall.SIGPIPE)
			defer signal.Stop(ignored)

			o.Log = (&console{out: c.ErrOrStderr()}).logger()
			if o.Config.Nodes.Shares > 0 {
				return node.observe(c, o, dated)
			} else if node.given(c) {
				return usagef("--node and --share are for an observation that nodes share: set nodes.shares")
			}
			if dated {
				o.Out = datedFolder(o.Out, time.Now())
			}
			return observe(c, o, dated)
		},
	}
	f.register(c)
	node.register(c)
	c.Flags().Var(setting{&f.sets, "control.nats", "URL"}, "nats", "an observatory's NATS server (default an embedded one)")
	c.Flags().Var(setting{&f.sets, "http.listen", "ADDR"}, "listen",
		"address of the status page and metrics, or off (default "+config.DefaultListen+")")
	c.Flags().BoolVar(&dated, "dated", false, "write to a new folder in DIR, named by the time; DIR/latest links to it")
	return c
}

// datedFolder is one that does not exist yet, even for a service that restarts within a second.
func datedFolder(parent string, now time.Time) string {
	stem := filepath.Join(parent, now.UTC().Format(datedLayout))
	for n, path := 2, stem; ; n, path = n+1, fmt.Sprintf("%s-%d", stem, n) {
		if _, err := os.Lstat(path); err != nil {
			return path
		}
	}
}

// linkLatest replaces only a link.
func linkLatest(dir string) error {
	link := filepath.Join(filepath.Dir(dir), "latest")
	if _, err := os.Readlink(link); err == nil {
		_ = os.Remove(link) // Symlink tells of a failure
	}
	return os.Symlink(filepath.Base(dir), link)
}

// observe runs live and prints the report.
func observe(c *cobra.Command, o engine.Options, dated bool) error {
	live, err := engine.OpenLive(c.Context(), o)
	if err != nil {
		return err
	}
	if dated {
		if err := linkLatest(o.Out); err != nil {
			o.Log.Warn(err.Error())
		}
	}
	notifyReady(c.Context())
	runErr := live.Run(c.Context())

	summary, err := report.Load(o.Out)
	if err == nil {
		_ = summary.WriteText(c.OutOrStdout()) // the terminal may be long gone
	}
	if err := cmp.Or(runErr, err); err != nil {
		return err
	}
	fmt.Fprintf(c.OutOrStdout(), "\nObserved into %s\n", o.Out)
	if !anyGood(summary.Products) {
		return errors.New("nothing good came out: no spectrum was whole and processed; the report and the log say why")
	}
	return nil
}

// notifyReady tells systemd, if that started the run, that it is listening.
func notifyReady(ctx context.Context) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	if conn, err := new(net.Dialer).DialContext(ctx, "unixgram", socket); err == nil {
		_, _ = conn.Write([]byte("READY=1")) // systemd reports a start that it never heard of
		_ = conn.Close()
	}
}
