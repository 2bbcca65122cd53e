package simulate

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/tidwall/gjson"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/records"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// MaxTime is the end of the year 9999. A later time is in another unit than milliseconds.
const MaxTime = 253_402_300_799_999

// Input is an event to be logged at the time At.
type Input struct {
	Topic string
	wire.Event
}

// ReadInput reads and checks a whole file, so that a bad line is found before anything has run.
func ReadInput(r io.Reader, a *app.App) (inputs []Input, _ error) {
	reader := records.NewReader(r, records.Options{Format: records.JSON})
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return inputs, nil
		} else if err != nil {
			return nil, err
		}
		in, err := parseInput(record.Value, a)
		if n := len(inputs); err == nil && n > 0 && in.At < inputs[n-1].At {
			err = fmt.Errorf("time %d is before the %d of the event above; sort the events by time", in.At, inputs[n-1].At)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", record.Line, err)
		}
		inputs = append(inputs, in)
	}
}

const shape = `an event is {"topic","time","payload"}, with "key" and "headers" if wanted`

func parseInput(record value.Value, a *app.App) (in Input, err error) {
	if record.Kind() != value.KindJSON || value.Raw(record)[0] != '{' {
		return in, errors.New("this is not a JSON object; " + shape)
	}
	var topicName, at, payload, key, headers gjson.Result
	gjson.Parse(value.Raw(record)).ForEach(func(name, field gjson.Result) bool {
		switch name.Str {
		case "topic":
			topicName = field
		case "time":
			at = field
		case "payload":
			payload = field
		case "key":
			key = field
		case "headers":
			headers = field
		default:
			err = fmt.Errorf("unknown field %q; %s", name.Str, shape)
		}
		return err == nil
	})
	switch {
	case err != nil:
		return in, err
	case topicName.Type != gjson.String:
		return in, errors.New(`"topic" is missing or is not text; ` + shape)
	case !at.Exists():
		return in, errors.New(`"time" is missing; ` + shape)
	case at.Type != gjson.Number || at.Num != math.Trunc(at.Num) || at.Num < 0 || at.Num > MaxTime:
		return in, fmt.Errorf(`"time" is %.40s; it must be a whole number of Unix milliseconds, from 0 to %d`, at.Raw, int64(MaxTime))
	case !payload.Exists():
		return in, errors.New(`"payload" is missing; ` + shape)
	}
	topic, err := a.Topic(topicName.Str)
	if err != nil {
		return in, err
	}
	in = Input{topic.Name, wire.Event{At: int64(at.Num), Payload: value.FromValidJSON(payload.Raw)}}
	if in.Key, err = keyOf(topic, key, in.Payload); err != nil {
		return in, err
	}
	if headers.Exists() {
		var m map[string]string
		if value.FromValidJSON(headers.Raw).Decode(&m) != nil {
			return in, errors.New(`"headers" must be an object whose values are text`)
		}
		in.Headers = wire.MakeHeaders(m)
	}
	return in, topic.Admit(&in.Event)
}

func keyOf(topic *app.Topic, given gjson.Result, payload value.Value) (key string, err error) {
	switch {
	case given.Type != gjson.Null:
		if key, err = topic.KeyType.FromField(value.FromValidJSON(given.Raw)); err != nil {
			err = fmt.Errorf(`"key": %w`, err)
		}
	case topic.KeyName != "":
		if key, err = topic.KeyType.FromField(value.Field(payload, topic.KeyName)); err != nil {
			err = fmt.Errorf(`the payload's key field %q: %w; add it, or give the event a "key"`, topic.KeyName, err)
		}
	case topic.KeyType == app.KeyLong:
		err = fmt.Errorf(`topic %s has long keys and no key_name; give the event a "key"`, topic.Name)
	}
	return key, err
}
