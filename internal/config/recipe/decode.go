package recipe

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"navrad/internal/protocol/limits"
	"navrad/internal/text/clip"
	"navrad/internal/text/suggest"
	"navrad/internal/text/textfile"
	"navrad/supervisor/taskboard"
)

// The bounds on a file, which may come from an agent. Aliases count as what they stand for.
const (
	maxFile  = limits.MaxText
	maxNodes = 500_000
	maxDepth = 64
	maxItems = taskboard.MaxTasks // in any one list
)

const syntaxHint = `not valid YAML: use plain spaces, no tabs and no code fence, ` +
	`and quote text that has ": " or begins with {{`

// decoder fills a struct from YAML by its json tags, so that a file, a tool's
// arguments and a tool's result share their names.
type decoder struct {
	*problems
	hidden []string // fields that a file cannot set

	// unknown is given each key that no field has, with the likeliest that is unset, or "".
	unknown func(at keyPath, key, nearest string, known []string)
}

func (d *decoder) file(data []byte, into any) error {
	root, err := parseYAML(data)
	if err != nil {
		return err
	}
	d.value("", root, reflect.ValueOf(into).Elem())
	return d.err()
}

func parseYAML(data []byte) (root *yaml.Node, err error) {
	if len(data) > maxFile {
		return nil, fmt.Errorf("the file is over the limit of %s: shorten it", limits.Describe(maxFile))
	}
	data, err = textfile.UTF8(data)
	if err != nil {
		return nil, err
	}
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		err := stream.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			if left := (sizeBudget{maxNodes, limits.MaxRequest}); !left.covers(root, 0) {
				return nil, errors.New("the file is too large or too deep once its aliases are expanded: use fewer")
			}
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%s (%s)", clip.Head(strings.TrimPrefix(err.Error(), "yaml: "), 200), syntaxHint)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document begins: give it a file of its own", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

type sizeBudget struct{ nodes, bytes int }

func (a *sizeBudget) covers(node *yaml.Node, depth int) bool {
	node = resolve(node)
	a.nodes--
	a.bytes -= len(node.Value)
	return a.nodes >= 0 && a.bytes >= 0 && depth <= maxDepth &&
		!slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return !a.covers(child, depth+1) })
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func (d *decoder) value(at keyPath, node *yaml.Node, v reflect.Value) {
	if _, known := d.lines[at]; !known {
		d.lines[at] = node.Line
	}
	node = resolve(node)
	if isNull(node) {
		return
	}
	if raw, ok := reflect.TypeAssert[**yaml.Node](v.Addr()); ok {
		*raw = node
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(at, node, v.Elem())
	case reflect.Struct:
		d.fields(at, node, v)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, p := range d.pairs(at, node) {
			item := reflect.New(v.Type().Elem()).Elem()
			d.value(at.key(p.key), p.value, item)
			v.SetMapIndex(reflect.ValueOf(p.key), item)
		}
	case reflect.Slice:
		d.list(at, node, v)
	default:
		if text, ok := textOf(node); !ok {
			d.fail(at, "must be one value, not a list or a mapping: put text in quotes")
		} else if err := set(v, text); err != nil {
			d.fail(at, "%v", err)
		}
	}
}

func (d *decoder) list(at keyPath, node *yaml.Node, v reflect.Value) {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		if v.Type().Elem().Kind() != reflect.String || node.Value == "" || strings.ContainsAny(node.Value, ",; ") {
			d.fail(at, `must be a list: write [a, b], or begin each item with "- "`)
			return
		}
		items = []*yaml.Node{node}
	}
	if len(items) > maxItems {
		d.fail(at, "has %d items: give at most %d", len(items), maxItems)
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.value(at.item(i), item, v.Index(i))
		if isNull(resolve(item)) {
			d.fail(at.item(i), "is empty: fill it in or remove it")
		}
	}
}

func (d *decoder) fields(at keyPath, node *yaml.Node, v reflect.Value) {
	var known []string
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(v.Type()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.Anonymous && !slices.Contains(d.hidden, name) {
			known = append(known, name)
			fields[name] = v.FieldByIndex(field.Index)
		}
	}
	pairs := d.pairs(at, node)
	unset := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return d.has(at.key(name)) })
	for _, p := range pairs {
		if field, ok := fields[p.key]; ok {
			d.value(at.key(p.key), p.value, field)
		} else {
			nearest, _ := suggest.Nearest(p.key, unset)
			d.unknown(at.key(p.key), p.key, nearest, known)
		}
	}
}

type pair struct {
	key   string
	line  int
	value *yaml.Node
}

// pairs returns a mapping's own entries, then those that it merges with "<<" and lacks.
func (d *decoder) pairs(at keyPath, node *yaml.Node) (pairs []pair) {
	if node.Kind != yaml.MappingNode {
		d.fail(at, `must be a mapping: write "key: value" lines`)
		return nil
	}
	var merged []pair
	seen := map[string]bool{}
	for entry := range slices.Chunk(node.Content, 2) {
		key, value := resolve(entry[0]), resolve(entry[1])
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			for _, source := range value.Content {
				merged = append(merged, d.pairs(at, resolve(source))...)
			}
		case key.Tag == "!!merge":
			merged = append(merged, d.pairs(at, value)...)
		case seen[key.Value]:
			d.lines[at.key(key.Value)] = key.Line
			d.fail(at.key(key.Value), "is given twice: keep one")
		default:
			pairs = append(pairs, pair{key.Value, key.Line, value})
			seen[key.Value] = true
		}
	}
	for _, p := range merged {
		if !seen[p.key] {
			pairs = append(pairs, p)
			seen[p.key] = true
		}
	}
	for _, p := range pairs {
		d.lines[at.key(p.key)] = p.line
	}
	return pairs
}

// textOf also reads an unquoted {{ name }}, which to YAML is a mapping within a mapping.
func textOf(node *yaml.Node) (string, bool) {
	isBraced := func(n *yaml.Node) bool {
		return n.Kind == yaml.MappingNode && len(n.Content) == 2 && isNull(n.Content[1])
	}
	if isBraced(node) && isBraced(node.Content[0]) {
		return "{{ " + node.Content[0].Content[0].Value + " }}", true
	}
	return node.Value, node.Kind == yaml.ScalarNode
}

// set reads text by the type of v, so that quotes make no difference.
func set(v reflect.Value, text string) error {
	if parser, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if text == "" {
			return nil
		}
		return parser.UnmarshalText([]byte(text))
	}
	value, err := convert(v.Kind(), text)
	if err == nil {
		v.Set(reflect.ValueOf(value))
	}
	return err
}

func convert(kind reflect.Kind, text string) (any, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	switch kind {
	case reflect.Int:
		if n, err := strconv.Atoi(strings.ReplaceAll(word, "_", "")); err == nil {
			return n, nil
		}
		return nil, fmt.Errorf("%s is not a whole number, such as 20", quote(text))
	case reflect.Float64:
		if n, err := strconv.ParseFloat(word, 64); err == nil && !math.IsNaN(n) && !math.IsInf(n, 0) {
			return n, nil
		}
		return nil, fmt.Errorf("%s is not a number, such as 0.5", quote(text))
	case reflect.Bool:
		if i := slices.Index([]string{"false", "true", "no", "yes", "off", "on"}, word); i >= 0 {
			return i%2 == 1, nil
		}
		return nil, fmt.Errorf("%s is not true or false", quote(text))
	}
	return text, nil
}
