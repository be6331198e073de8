package definition

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/pgjoin/pgjoin/internal/model/words"
)

// Protobuf is the type of an event's messages.
type Protobuf struct {
	Message string `json:"message"`
	// Descriptors is a FileDescriptorSet, with each file after its imports. It names the files that come with Protobuf, but does
	// not hold them, so that a newer pgjoin finds nothing changed.
	Descriptors []byte `json:"descriptors"`
}

// Load gives the message's descriptor, and the files that it came with.
func (p Protobuf) Load() (protoreflect.MessageDescriptor, *protoregistry.Files, error) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(p.Descriptors, &set); err != nil {
		return nil, nil, err
	}
	for i, file := range set.File {
		if standard := standardFile(file.GetName()); standard != nil {
			set.File[i] = protodesc.ToFileDescriptorProto(standard)
		}
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, nil, err
	}
	found, _ := files.FindDescriptorByName(protoreflect.FullName(p.Message))
	if message, ok := found.(protoreflect.MessageDescriptor); ok {
		return message, files, nil
	}
	return nil, nil, fmt.Errorf("there is no message %q; %s", p.Message, words.Suggest(p.Message, messageNames(files)))
}

func standardFile(path string) protoreflect.FileDescriptor {
	if !strings.HasPrefix(path, "google/protobuf/") {
		return nil
	}
	file, _ := protoregistry.GlobalFiles.FindFileByPath(path)
	return file
}

func messageNames(files *protoregistry.Files) (names []string) {
	for file := range files.RangeFiles {
		for i := 0; standardFile(file.Path()) == nil && i < file.Messages().Len(); i++ {
			names = append(names, string(file.Messages().Get(i).FullName()))
		}
	}
	slices.Sort(names)
	return names
}

// readProtobuf gives nil unless the event has a sound `protobuf`.
func (p *parser) readProtobuf(e *Event, v value, source Source) protoreflect.MessageDescriptor {
	if !v.present() {
		return nil
	}
	if source.Envelope == Debezium {
		v.failKey("a debezium source is read as JSON; remove this, or use the JSON converter")
		return nil
	}
	o := v.object("file", "message")
	file, name := o.need("file", "name the .proto file"), o.need("message", "name it with its package, such as shop.Payment")
	var path string
	if !p.cleanly(func() {
		path, _ = p.readTextFile(file, "a message type")
		e.Protobuf.Message, _ = name.text()
	}) || path == "" || !name.present() {
		return nil
	}
	var err error
	if e.Protobuf.Descriptors, err = compileProto(path, filepath.Dir(p.filename)); err != nil {
		file.fail("%v", err)
		return nil
	}
	message, _, err := e.Protobuf.Load()
	if err != nil {
		name.fail("%v", err)
	}
	return message
}

// compileProto looks for imports in the file's directory, then in those above it as far as the definition's.
func compileProto(path, home string) ([]byte, error) {
	resolver := &protocompile.SourceResolver{Accessor: func(path string) (io.ReadCloser, error) {
		raw, err := os.ReadFile(path) //nolint:gosec // The user names the file.
		return io.NopCloser(strings.NewReader(decodeText(raw))), err
	}}
	for dir := filepath.Dir(path); !slices.Contains(resolver.ImportPaths, dir); dir = filepath.Dir(dir) {
		if resolver.ImportPaths = append(resolver.ImportPaths, dir); dir == home {
			break
		}
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver), MaxParallelism: 1}
	files, err := compiler.Compile(context.Background(), filepath.Base(path))
	if cause, ok := errors.AsType[reporter.ErrorWithPos](err); ok && errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s: the import is not found; put it under the directory of the file or of the definition", cause.GetPosition())
	} else if err != nil {
		return nil, err
	}
	var set descriptorpb.FileDescriptorSet
	addWithImports(&set, files[0])
	return proto.MarshalOptions{Deterministic: true}.Marshal(&set)
}

func addWithImports(set *descriptorpb.FileDescriptorSet, file protoreflect.FileDescriptor) {
	if slices.ContainsFunc(set.File, func(added *descriptorpb.FileDescriptorProto) bool { return added.GetName() == file.Path() }) {
		return
	}
	for i := range file.Imports().Len() {
		addWithImports(set, file.Imports().Get(i).FileDescriptor)
	}
	if standardFile(file.Path()) != nil {
		set.File = append(set.File, &descriptorpb.FileDescriptorProto{Name: new(file.Path())})
	} else {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
}

// protoFields declares each field of a message, which may be nil.
func protoFields(message protoreflect.MessageDescriptor) (fields []Field) {
	for i := 0; message != nil && i < message.Fields().Len(); i++ {
		field := message.Fields().Get(i)
		fields = append(fields, Field{Name: string(field.Name()), Type: JSONB})
		if !field.IsList() {
			fields[i].Type = protoType(field)
		}
	}
	return fields
}

// protoType is that of a field's value, or of each of them.
func protoType(field protoreflect.FieldDescriptor) Type {
	switch field.Kind() {
	case protoreflect.BoolKind:
		return Boolean
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.EnumKind:
		return Text
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return Double
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return Numeric
	case protoreflect.MessageKind, protoreflect.GroupKind:
		switch message := field.Message(); {
		case message.FullName() == "google.protobuf.Timestamp":
			return Timestamptz
		case message.FullName() == "google.protobuf.Duration", message.FullName() == "google.protobuf.FieldMask":
			return Text
		case IsProtoWrapper(message):
			return protoType(message.Fields().Get(0))
		}
		return JSONB
	}
	return Bigint
}

// IsProtoWrapper reports whether a message only stands for a scalar that may be null.
func IsProtoWrapper(message protoreflect.MessageDescriptor) bool {
	return message.ParentFile().Path() == "google/protobuf/wrappers.proto"
}

// IsProtoDynamic reports whether a message's members are not its fields, but what each value says.
func IsProtoDynamic(message protoreflect.MessageDescriptor) bool {
	path := message.ParentFile().Path()
	return path == "google/protobuf/struct.proto" || path == "google/protobuf/any.proto"
}

// checkProtoField makes sure that the message, unless that is nil, has what a field reads.
func checkProtoField(v value, f Field, message protoreflect.MessageDescriptor) {
	if message == nil || f.Outside != (Outside{}) {
		return
	}
	for _, path := range f.Paths() {
		if strings.HasPrefix(path, EnvelopePrefix) {
			continue
		}
		if t, err := protoTypeAt(message, strings.Split(path, ".")); err != nil {
			v.fail("%v", err)
		} else if t == JSONB && f.Type != JSONB && f.Type != "" {
			v.fail("%s holds several values; make the field jsonb, or give it a `from` that reaches one of them", path)
		} else if t == Timestamptz && f.Type == Date && f.Timezone != "" {
			v.fail("a Timestamp gives its day in UTC, whatever the timezone; make the field a timestamptz, and take the day in SQL")
		}
	}
}

// protoTypeAt gives no type where that depends on the value.
func protoTypeAt(message protoreflect.MessageDescriptor, path []string) (Type, error) {
	field := message.Fields().ByName(protoreflect.Name(path[0]))
	if field == nil {
		var names []string
		for _, f := range protoFields(message) {
			names = append(names, f.Name)
		}
		return "", fmt.Errorf("%s has no field %q; %s", message.FullName(), path[0], words.Suggest(path[0], names))
	}
	if path = path[1:]; field.IsList() || field.IsMap() {
		if len(path) == 0 {
			return JSONB, nil
		}
		if _, err := strconv.Atoi(path[0]); field.IsMap() {
			field = field.MapValue()
		} else if err != nil {
			return "", fmt.Errorf("%s is repeated; write an index after it, as in %[1]s.0", field.Name())
		}
		path = path[1:]
	}
	switch inner := field.Message(); {
	case inner != nil && IsProtoDynamic(inner), len(path) > 0 && field.Kind() == protoreflect.StringKind:
		return "", nil
	case len(path) == 0:
		return protoType(field), nil
	case protoType(field) != JSONB:
		return "", fmt.Errorf("%s is one value, and has no %s; end the path there", field.Name(), path[0])
	}
	return protoTypeAt(field.Message(), path)
}
