package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpurun/gpurun/internal/status/hosts"
	"github.com/gpurun/gpurun/internal/ui"
)

// firstLook is how long a terminal stays empty for the sake of a slow host.
const firstLook = 3 * time.Second

// runHosts is `status --hosts`.
func (o *statusOptions) runHosts(in *invocation) (exit, error) {
	question := hosts.Question{Timeout: o.hostTimeout, Mine: o.mine}
	if in.given("driver-timeout") {
		question.DriverTimeout = o.driverTimeout
	}
	// Each ssh has a session of its own, where the terminal's signals do not reach it.
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	survey := hosts.Start(context.Background(), o.hosts, question, o.watch)
	defer survey.Close()

	show := o.showHosts
	if o.watch {
		show = o.watchHosts
	}
	err := show(survey, signals)
	if s, ok := errors.AsType[signalled](err); ok {
		return exit(s), nil
	}
	if errors.Is(err, syscall.EPIPE) {
		return exit(syscall.SIGPIPE), nil
	}
	return exitOK, err
}

// showHosts prints all hosts in their order, except that a terminal gets slow ones last.
func (o *statusOptions) showHosts(survey *hosts.Survey, signals <-chan os.Signal) error {
	var shown hosts.View
	if !o.json && ui.IsTerminal(unix.Stdout) {
		if err := pause(signals, survey.Complete(), time.After(firstLook)); err != nil {
			return err
		}
		shown = survey.View().Settled()
		fmt.Print(o.renderHosts(shown))
	}
	if err := pause(signals, survey.Complete(), nil); err != nil {
		return err
	}
	view := survey.View()
	_, err := fmt.Print(o.renderHosts(view.Without(shown)))
	if err == nil && !view.AnyAnswered() {
		return errors.New("no host answered")
	}
	return err
}

func (o *statusOptions) watchHosts(survey *hosts.Survey, signals <-chan os.Signal) error {
	err := pause(signals, survey.Complete(), time.After(firstLook))
	for err == nil {
		_, err = fmt.Print(o.renderHosts(survey.View()))
		if err == nil {
			err = pause(signals, nil, time.After(watchInterval))
		}
	}
	return err
}

func (o *statusOptions) renderHosts(view hosts.View) string {
	switch {
	case o.json:
		return string(view.JSON(!o.watch))
	case o.watch:
		return ui.Frame(view.Draw(ui.WholeScreen(), time.Now()))
	}
	return view.Draw(ui.Stdout(), time.Now())
}

// signalled is the signal that ended a pause.
type signalled syscall.Signal

func (s signalled) Error() string { return syscall.Signal(s).String() }

// pause waits for the first of three things. A nil channel never comes.
func pause(signals <-chan os.Signal, done <-chan struct{}, timeout <-chan time.Time) error {
	select {
	case s := <-signals:
		return signalled(s.(syscall.Signal))
	case <-done:
	case <-timeout:
	}
	return nil
}
