package admin

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"navrad/internal/store"
	"navrad/internal/text/pieces"
	"navrad/internal/workspace/worktree"
	"navrad/supervisor/api"
)

// textsApart is the type of a body that has a large patch, of which JSON would make several copies.
// It is a JSON list of the texts' lengths, the JSON value without them, and then the texts as they are.
const textsApart = "application/x-navrad-patch"

// textsOf returns the patches' texts in what v points to.
func textsOf(v any) []*string {
	switch v := v.(type) {
	case *store.Delivery:
		return []*string{&v.Total}
	case *api.Diff:
		return []*string{&v.Diff}
	case *api.Change:
		texts := make([]*string, len(v.Files))
		for i := range v.Files {
			texts[i] = &v.Files[i].Hunks
		}
		return texts
	case *api.Export:
		texts := textsOf(&v.Diff)
		for i := range v.Earlier {
			texts = append(texts, &v.Earlier[i])
		}
		for _, commit := range v.Commits {
			for i := range commit.Patches {
				texts = append(texts, &commit.Patches[i])
			}
		}
		return texts
	}
	return nil
}

func hasLargeText(v any) bool {
	return slices.ContainsFunc(textsOf(v), func(text *string) bool { return len(*text) >= worktree.LargePatch })
}

// encodeApart returns a body of the type textsApart. It takes the texts out of what v points to.
func encodeApart(v any) (io.Reader, error) {
	var head strings.Builder
	var sizes []int
	var texts []io.Reader
	for _, text := range textsOf(v) {
		sizes = append(sizes, len(*text))
		texts = append(texts, io.LimitReader(strings.NewReader(*text), int64(len(*text)))) // which hides WriteTo
		*text = ""
	}
	encoder := json.NewEncoder(&head)
	err := encoder.Encode(sizes)
	if err == nil {
		err = encoder.Encode(v)
	}
	return io.MultiReader(strings.NewReader(strings.TrimSpace(head.String())), io.MultiReader(texts...)), err
}

// decode reads a body of either type into what v points to.
func decode(body io.Reader, contentType string, v any) error {
	decoder := json.NewDecoder(body)
	if contentType != textsApart {
		return decoder.Decode(v)
	}
	var sizes []uint32
	err := decoder.Decode(&sizes)
	if err == nil {
		err = decoder.Decode(v)
	}
	texts := textsOf(v)
	if err == nil && len(sizes) != len(texts) {
		return io.ErrUnexpectedEOF
	}
	rest := io.MultiReader(decoder.Buffered(), body)
	for i := 0; i < len(texts) && err == nil; i++ {
		*texts[i], err = pieces.Read(rest, int64(sizes[i]))
		if err == nil && len(*texts[i]) < int(sizes[i]) {
			err = io.ErrUnexpectedEOF
		}
	}
	return err
}
