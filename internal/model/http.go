package model

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strconv"
	"time"
)

// maxErrorBody is how much of an error's body is read.
const maxErrorBody = 64 << 10

// HTTP is the HTTP client of every [Client]. It turns anything but a stream
// into a [*Fault]. So it follows no redirect, which could lead a key elsewhere.
type HTTP struct {
	// Headers are set on every request.
	Headers map[string]string
}

var client = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Do sends one request.
func (h HTTP) Do(req *http.Request) (*http.Response, error) {
	for name, value := range h.Headers {
		req.Header.Set(name, value)
	}
	resp, err := Send(req)
	if err != nil {
		return nil, err
	}
	status := resp.StatusCode
	if status < http.StatusMultipleChoices {
		// Some gateways send an error as plain JSON in place of a stream.
		stream := bufio.NewReader(resp.Body)
		resp.Body = struct {
			io.Reader
			io.Closer
		}{stream, resp.Body}
		if first, _ := stream.Peek(1); !bytes.ContainsAny(first, "{[") {
			return resp, nil
		}
		status = 0
	}
	defer resp.Body.Close()
	return nil, FaultOf(resp, status)
}

// Send makes a request, and follows no redirect.
func Send(req *http.Request) (*http.Response, error) { return client.Do(req) }

// FaultOf reads a response that is an error. Status is as for [Classify].
func FaultOf(resp *http.Response, status int) *Fault {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	return classify(status, body, retryAfter(resp.Header))
}

func retryAfter(header http.Header) time.Duration {
	if milliseconds, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil {
		return seconds(milliseconds / 1000)
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return seconds(time.Until(at).Seconds())
	}
	n, _ := strconv.ParseFloat(header.Get("Retry-After"), 64)
	return seconds(n)
}
