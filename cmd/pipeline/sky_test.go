package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/testenv"
)

func mustSatisfy(t *testing.T, judge *exec.Cmd) {
	t.Helper()
	judge.Env = append(os.Environ(), "OPENBLAS_NUM_THREADS=1") // WSClean refuses to run otherwise
	if out, err := judge.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", judge.Args, err, out)
	}
}

// judgeSky replays the observation in a folder as it is, and has it judged with its report.
func judgeSky(t *testing.T, dir string) (out string) {
	t.Helper()
	judge := testenv.Python(t, testenv.Shared(t, "tools/judge_sky.py"), filepath.Join(dir, "truth.json"))
	out = replayed(t, filepath.Join(dir, "observation.yaml"))
	report, _ := mustPipeline(t, "report", out, "--json")
	judge.Args = append(judge.Args, out, fileOf(t, "report.json", []byte(report)))
	mustSatisfy(t, judge)
	return out
}

// outsideSky has numpy and ERFA record a sky, by default from Australia at 160 MHz, and returns its folder.
func outsideSky(t *testing.T, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	mustSatisfy(t, testenv.Python(t, append([]string{"testdata/make_sky.py", dir}, args...)...))
	return dir
}

func TestTheSharedSkyPassesItsJudge(t *testing.T) {
	judgeSky(t, testenv.Shared(t, "data/sky"))
}

// On this day UT1 - UTC was 0.59 s. The run takes it as zero, which moves uvw by metres from pyuvdata's own.
func TestASouthernSkyOfFourBitsPassesTheSameJudgeAndAsUVFITS(t *testing.T) {
	dir := outsideSky(t, "--bits=4", "--radius=50000", "--start=2017-01-02T14:11:07Z")
	out := judgeSky(t, dir)
	mustSatisfy(t, testenv.Python(t, "testdata/judge_exports.py", "visibilities", filepath.Join(dir, "truth.json"),
		out, exported(t, out, "uvfits")[0]))
}

func TestAstronomersToolsFindTheSkyInWhatIsWrittenAndExported(t *testing.T) {
	dir := outsideSky(t, "--stations=12", "--radius=300", "--dec=-48d12m")
	out := replayed(t, filepath.Join(dir, "observation.yaml"), "--set", "output.rotate_time=150ms")
	judge := func(t *testing.T, python, check string, paths ...string) {
		args := []string{"testdata/judge_exports.py", check, filepath.Join(dir, "truth.json")}
		mustSatisfy(t, testenv.Judge(t, python, append(args, paths...)...))
	}
	t.Run("pyuvdata", func(t *testing.T) {
		judge(t, "SKYLEDGER_PYTHON", "visibilities", out, exported(t, out, "uvfits")[0], exported(t, out, "uvh5")[0])
	})
	t.Run("WSClean", func(t *testing.T) {
		// The range of channels leaves out the spectral line.
		image := testenv.Judge(t, "SKYLEDGER_WSCLEAN", strings.Fields(
			"-j 1 -size 256 256 -scale 15asec -weight natural -channel-range 0 24 -name sky")...)
		exported(t, out, "ms")
		image.Dir, image.Args = t.TempDir(), append(image.Args, exported(t, out, "ms", "--overwrite")[0])
		mustSatisfy(t, image)
		judge(t, "SKYLEDGER_PYTHON", "image", filepath.Join(image.Dir, "sky-dirty.fits"))
	})
	t.Run("blimpy", func(t *testing.T) {
		judge(t, "SKYLEDGER_BLIMPY_PYTHON", "filterbank", filepath.Join(out, "beams", "pulsar.fil"))
	})
	t.Run("astropy", func(t *testing.T) {
		judge(t, "SKYLEDGER_PYTHON", "psrfits", exported(t, out, "psrfits", "--beam", "pulsar")...)
	})
}
