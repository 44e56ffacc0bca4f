package crash

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"sync"
)

// protocol splits what one client sends into requests.
type protocol interface {
	// request reads all that the client sends before it waits. text is the SQL that this runs, or
	// connectText. It is empty for the rest, such as passwords and statements that are only prepared.
	request(r *bufio.Reader) (raw []byte, text string, err error)
	// answer sees each piece of what the server sends.
	answer(piece []byte)
}

const connectText = "(connect)"

type postgresProtocol struct {
	started    bool
	statements map[string]string
}

func (p *postgresProtocol) request(r *bufio.Reader) (raw []byte, text string, err error) {
	if !p.started {
		p.started, p.statements = true, map[string]string{}
		raw, err = readFrame(r, 4, func(h []byte) int { return int(binary.BigEndian.Uint32(h)) })
		return raw, connectText, err
	}
	for {
		message, err := readFrame(r, 5, func(h []byte) int { return 1 + int(binary.BigEndian.Uint32(h[1:])) })
		if err != nil {
			return nil, "", err
		}
		raw = append(raw, message...)
		fields := bytes.SplitN(message[5:], []byte{0}, 3)
		switch message[0] {
		case 'Q':
			return raw, string(fields[0]), nil
		case 'P':
			p.statements[string(fields[0])] = string(fields[1])
		case 'B':
			text = p.statements[string(fields[1])]
		case 'D', 'E', 'C':
		default:
			return raw, text, nil
		}
	}
}

func (*postgresProtocol) answer([]byte) {}

type mysqlProtocol struct {
	mu         sync.Mutex
	preparing  string
	statements map[uint32]string
}

const (
	comQuery   = 0x03
	comPrepare = 0x16
	comExecute = 0x17
)

func (p *mysqlProtocol) request(r *bufio.Reader) (raw []byte, text string, err error) {
	raw, err = readFrame(r, 4, func(h []byte) int { return 4 + int(binary.LittleEndian.Uint32(h)&0xffffff) })
	if err != nil {
		return nil, "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch sequence, body := raw[3], raw[4:]; {
	case p.statements == nil:
		p.statements, text = map[uint32]string{}, connectText
	case sequence != 0:
	case body[0] == comQuery:
		text = string(body[1:])
	case body[0] == comPrepare:
		p.preparing = string(body[1:])
	case body[0] == comExecute:
		text = p.statements[binary.LittleEndian.Uint32(body[1:])]
	}
	return raw, text, nil
}

func (p *mysqlProtocol) answer(piece []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.preparing != "" && len(piece) >= 9 && piece[4] == 0 {
		p.statements[binary.LittleEndian.Uint32(piece[5:])] = p.preparing
	}
	p.preparing = ""
}

// readFrame reads a message whose header gives its whole size.
func readFrame(r *bufio.Reader, header int, size func([]byte) int) ([]byte, error) {
	h, err := r.Peek(header)
	if err != nil {
		return nil, err
	}
	frame := make([]byte, size(h))
	_, err = io.ReadFull(r, frame)
	return frame, err
}
