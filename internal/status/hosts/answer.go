package hosts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gpurun/gpurun/internal/status"
	"github.com/gpurun/gpurun/internal/ui/text"
)

// A few bytes of JSON can take far more memory once they are decoded or indented.
const (
	maxDepth = 16
	maxItems = 100_000
	maxCause = 300
)

// An Answer is a host's status, or else why there is none.
type Answer struct {
	Host string `json:"host"`
	// Status is as the host gave it, with any fields that this release does not know.
	Status json.RawMessage `json:"status"`
	Error  *string         `json:"error"`

	status status.Status
	// pending means that the host has yet to answer or fail.
	pending bool
}

func failed(host string, err error) Answer {
	return Answer{Host: host, Error: new(text.Cut(err.Error(), maxCause))}
}

// parseAnswer finds the status among what a login prints. Of its lines, only the
// first begins with a brace.
func parseAnswer(host string, output []byte) (Answer, error) {
	start := bytes.LastIndex(output, []byte("\n{")) + 1
	answer := Answer{Host: host}
	err := json.NewDecoder(bytes.NewReader(output[start:])).Decode(&answer.Status)
	if err == nil {
		err = checkShape(answer.Status)
	}
	if err == nil {
		err = json.Unmarshal(answer.Status, &answer.status)
	}
	switch {
	case err != nil:
		return Answer{}, fmt.Errorf("its answer is not a status: %w", err)
	case answer.status.Schema != 1 || answer.status.GPUs == nil:
		return Answer{}, errors.New("its answer is not a status of schema 1")
	}
	return answer, nil
}

// checkShape bounds the depth of a valid document, and the items in all its lists.
func checkShape(document []byte) error {
	var open []json.Token
	items := 0
	tokens := json.NewDecoder(bytes.NewReader(document))
	tokens.UseNumber()
	for {
		token, err := tokens.Token()
		if err != nil {
			return err
		}
		if len(open) > 0 && open[len(open)-1] == json.Delim('[') {
			items++
		}
		switch token {
		case json.Delim('['), json.Delim('{'):
			open = append(open, token)
		case json.Delim(']'), json.Delim('}'):
			open = open[:len(open)-1]
		}
		switch {
		case len(open) == 0:
			return nil
		case len(open) > maxDepth:
			return errors.New("it is nested too deeply")
		case items > maxItems:
			return fmt.Errorf("it lists over %d things", maxItems)
		}
	}
}
