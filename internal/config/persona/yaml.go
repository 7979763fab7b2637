package persona

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// unknownField is how the library words a key that no field has.
var unknownField = regexp.MustCompile(`^line (\d+): field (.*) not found in type \S+$`)

func readYAML[T document](text []byte, ignore ignore) ([]T, error) {
	var docs []T
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc *T // stays nil for an empty document
		err := decodeNext(decoder, &doc, ignore)
		switch {
		case errors.Is(err, io.EOF) && len(docs) == 0:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return docs, nil
		case err != nil:
			return nil, err
		case doc != nil:
			if field, name := (*doc).identity(); strings.TrimSpace(name) == "" {
				return nil, fmt.Errorf("%s is missing", field)
			}
			docs = append(docs, *doc)
		}
	}
}

// decodeNext reads one document. Its error is io.EOF, or one line for the file's author.
func decodeNext(decoder *yaml.Decoder, into any, ignore ignore) error {
	decoder.KnownFields(true)
	err := decoder.Decode(into)
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	wrong, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return fmt.Errorf(
			"%w (check for tabs, no-break spaces, a code fence, or text with \": \" that needs quotes)", err)
	}
	var faults []string
	for _, fault := range wrong.Errors {
		if match := unknownField.FindStringSubmatch(fault); match != nil {
			line, _ := strconv.Atoi(match[1]) // it is digits
			ignore(line, fmt.Sprintf("the key %.80q is ignored", match[2]))
		} else {
			faults = append(faults, strings.Join(strings.Fields(fault), " "))
		}
	}
	if len(faults) > 0 {
		return errors.New(strings.Join(faults, "; "))
	}
	return nil
}
