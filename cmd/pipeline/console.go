package main

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
)

// console is standard error, shared by the log and, on a terminal, a progress bar.
type console struct {
	mutex sync.Mutex
	out   io.Writer
	bar   *progressbar.ProgressBar
}

func (c *console) logger() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey: "time", LevelKey: "level", MessageKey: "message", ConsoleSeparator: " ",
		EncodeLevel: zapcore.CapitalLevelEncoder,
		EncodeTime:  func(t time.Time, e zapcore.PrimitiveArrayEncoder) { e.AppendString(t.UTC().Format("15:04:05Z")) },
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(c), zap.InfoLevel))
}

func (c *console) Write(line []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
	}
	return c.out.Write(line)
}

// showProgress draws a bar of bytes until stop is called.
func (c *console) showProgress(progress func() (done, total int64)) (stop func()) {
	if file, ok := c.out.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return func() {}
	}
	_, total := progress()
	bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(c.out), progressbar.OptionShowBytes(true),
		progressbar.OptionFullWidth(), progressbar.OptionClearOnFinish())
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for ticks := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-ticks:
			case <-stopped:
				return
			}
			done, _ := progress()
			c.mutex.Lock()
			c.bar, _ = bar, bar.Set64(done)
			c.mutex.Unlock()
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
		c.bar, _ = nil, bar.Clear()
	}
}
