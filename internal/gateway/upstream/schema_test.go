package upstream

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// checkPlain fails at what clients refuse in a tool's schema.
func checkPlain(t rapid.TB, text json.RawMessage) {
	t.Helper()
	var check func(schema object)
	check = func(schema object) {
		kind, _ := schema["type"].(string)
		if schema["type"] != nil && !slices.Contains(types, kind) || kind == "array" && schema["items"] == nil ||
			slices.ContainsFunc([]string{"$ref", "anyOf", "oneOf", "allOf"}, func(k string) bool {
				return schema[k] != nil
			}) {
			t.Errorf("%s is not plain at %v", text, schema)
		}
		properties, _ := schema["properties"].(object)
		for _, property := range properties {
			check(property.(object))
		}
		if items, ok := schema["items"]; ok {
			check(items.(object))
		}
	}
	var top object
	if err := json.Unmarshal(text, &top); err != nil || top["type"] != "object" ||
		top["properties"] == nil || len(text) > maxSchema {
		t.Errorf("%s is not a tool's schema: %v", text, err)
	}
	check(top)
}

func simplify(t *testing.T, schema string) (string, error) {
	t.Helper()
	var in any
	if err := decode([]byte(schema), &in); err != nil {
		t.Fatal(err)
	}
	text, _, err := plain(in)
	if err == nil {
		checkPlain(t, text)
	}
	return string(text), err
}

func TestSchemasAreMadePlain(t *testing.T) {
	const defs = `"$defs": {"a/b": {"type": "integer", "description": "far"}, "tree": {"type": "object", ` +
		`"properties": {"kids": {"items": {"$ref": "#/$defs/tree"}}}}}`
	for _, c := range [][2]string{
		{
			`{"type": "string", "enum": ["a"], "default": "a", "maxLength": 3}`,
			`{"default":"a","enum":["a"],"maxLength":3,"type":"string"}`,
		},
		{`{"type": ["null", "array"]}`, `{"items":{},"type":"array"}`},
		{
			`{"anyOf": [{"type": "null"}, {"type": "integer", "minimum": 1}], "default": null}`,
			`{"minimum":1,"type":"integer"}`,
		},
		{
			`{"oneOf": [{"const": "a"}, {"const": "b"}, {"const": "a"}, {"type": "boolean"}]}`,
			`{"enum":["a","b"],"type":"string"}`,
		},
		{`{"$ref": "#/$defs/a~1b", "description": "near"}`, `{"description":"near","type":"integer"}`},
		{
			`{"allOf": [{"$ref": "#/$defs/tree"}]}`,
			`{"properties":{"kids":{"items":{"properties":{},"type":"object"},"type":"array"}},"type":"object"}`,
		},
		{`{"$ref": "https://x.test/schema"}`, `{}`},
		{
			`{"type": "array", "items": [{"type": "number"}, {"type": "number"}]}`,
			`{"items":{"type":"number"},"type":"array"}`,
		},
		{`{"type": "number", "exclusiveMinimum": true, "required": true}`, `{"type":"number"}`},
		{
			`{"anyOf": [{"properties": {"k": {"const": 1}, "x": true}, "required": ["k", "x"]}, ` +
				`{"properties": {"k": {"const": 2}}, "required": ["k"]}]}`,
			`{"properties":{"k":{"enum":[1,2],"type":"number"},"x":{}},"required":["k"],"type":"object"}`,
		},
	} {
		got, err := simplify(t, `{`+defs+`, "properties": {"p": `+c[0]+`}, "required": ["p", "absent"]}`)
		equal(t, fmt.Sprint(c[0], err), got, `{"properties":{"p":`+c[1]+`},"required":["p"],"type":"object"}`)
	}
}

func TestALargeSchemaLosesDetailBeforeItIsRefused(t *testing.T) {
	properties := func(n int, schema string) string {
		var members []string
		for i := range n {
			members = append(members, fmt.Sprintf(`"p%d": %s`, i, schema))
		}
		return `"properties": {` + strings.Join(members, ",") + `}`
	}
	got, _ := simplify(t, `{`+properties(50, `{"description": "`+strings.Repeat("é", 1000)+`"}`)+`}`)
	has(t, got, `"p49":{"description":"éé`)

	var defs []string
	for i := range 10 {
		defs = append(defs, fmt.Sprintf(`"%d": {%s}`, i, properties(100, fmt.Sprintf(`{"$ref": "#/$defs/%d"}`, i+1))))
	}
	got, _ = simplify(t, `{"$ref": "#/$defs/0", "$defs": {`+strings.Join(defs, ",")+`}}`)
	has(t, got, `"p99":{"properties":{},"type":"object"}`)

	_, err := simplify(t, `{`+properties(2000, `{"type": "string"}`)+`}`)
	has(t, err, "16 KiB")
}

func TestAnyJSONGivesAPlainSchema(t *testing.T) {
	keywords := rapid.SampledFrom(strings.Fields(
		"type properties items prefixItems anyOf oneOf allOf $ref enum const required additionalProperties default"))
	leaves := rapid.SampledFrom([]any{
		nil, true, false, json.Number("1"), "array", "object", "null", "string", "#", "#/properties", "#/anyOf/0",
	})
	var value func(depth int) *rapid.Generator[any]
	value = func(depth int) *rapid.Generator[any] {
		if depth == 0 {
			return leaves
		}
		below := value(depth - 1)
		members := rapid.MapOfN(keywords, below, 0, 5).AsAny()
		return rapid.OneOf(members, members, rapid.SliceOfN(below, 0, 3).AsAny(), leaves)
	}
	for seed := range 500 {
		text, _, err := plain(value(4).Example(seed))
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		checkPlain(t, text)
	}
}
