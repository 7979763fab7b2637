package main

import (
	"errors"
	"strconv"
	"time"
)

// timeoutFlag is a duration that may also be given as bare seconds, as timeout_secs is.
type timeoutFlag time.Duration

func (*timeoutFlag) Type() string { return "duration" }

func (t *timeoutFlag) String() string {
	if *t == 0 {
		return ""
	}
	return time.Duration(*t).String()
}

func (t *timeoutFlag) Set(text string) error {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return errors.New("give seconds, or a duration such as 90m or 2h")
	}
	*t = timeoutFlag(d)
	return nil
}
