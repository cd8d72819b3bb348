package model

import (
	"io"
	"net/http"
	"strconv"
	"time"
)

// maxErrorBody is how much of an error's body is read.
const maxErrorBody = 64 << 10

// HTTP is the HTTP client of every [Client]. It turns any status but success
// into a [*Fault]. So it follows no redirect, which could lead a key elsewhere.
type HTTP struct{}

var client = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Do sends one request.
func (HTTP) Do(req *http.Request) (*http.Response, error) {
	resp, err := client.Do(req)
	if err != nil || resp.StatusCode < http.StatusMultipleChoices {
		return resp, err
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	fault := Classify(resp.StatusCode, body)
	fault.RetryAfter = retryAfter(resp.Header)
	return nil, fault
}

func retryAfter(header http.Header) time.Duration {
	const year = 365 * 24 * time.Hour
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, year.Seconds()) * float64(time.Second))
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
