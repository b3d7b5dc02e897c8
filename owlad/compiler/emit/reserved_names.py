"""The names that an exported function cannot have, as regular expressions.

The libraries' names are those that clash under gcc 12, clang 14, glibc 2.36 and CUDA 13.
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(" ".join(patterns).split()))


_C_KEYWORDS = """
    asm auto break case char const continue default do double else enum extern float for goto if inline int long main
    register restrict return short signed sizeof static struct switch typedef typeof union unsigned void volatile while
    align(as|of) bool constexpr false nullptr static_assert thread_local true typeof_unqual
"""

_C_HEADERS = r"""
    (c?(a?(sin|cos|tan)h?|exp|log|pow|sqrt)|c(abs|arg|imag|onj|proj|real)|atan2|erfc?|exp(2|m1)|log(2|10|1p|b))[fl]?
    (cbrt|hypot|floor|ceil|l{0,2}r(int|ound)|nearbyint|trunc|fabs|fdim|fma|fmax|fmin|fmod|remainder|remquo)[fl]?
    (copysign|[lt]?gamma|[jy]n|frexp|ilogb|ldexp|modf|nan|next(after|toward)|scalbl?n)[fl]? [jy][01]
    is(finite|inf|nan|normal|unordered|(greater|less)(equal)?|lessgreater) fpclassify signbit math_errhandling
    NAN INFINITY HUGE_VAL[FL]? MATH_ERR(NO|EXCEPT) FP_(ILOGB(0|NAN)|INFINITE|NAN|(SUB)?NORMAL|ZERO|FAST_FMA[FL]?)
    (double|float)_t u?int((_fast|_least)?\d+|max|ptr)_t U?INT((_FAST|_LEAST)?\d+|MAX|PTR)_(MIN|MAX|C)
    (PTRDIFF|SIG_ATOMIC|SIZE|WCHAR|WINT)_(MIN|MAX)
"""

# Compilers have built these in, or call them unasked: memset for a loop, sincos for a sine and a cosine.
_C_LIBRARY = """
    abort exit l{0,2}abs (m|c|re)alloc free mem(chr|cmp|cpy|move|set) v?(f|s|sn)?printf v?[fs]?scanf fwrite
    str(n?(cat|cmp|cpy)|r?chr|c?spn|len|pbrk|str) to(lower|upper) va_(start|end|copy|arg) errno std(in|out|err)
    is(alnum|alpha|blank|cntrl|x?digit|graph|lower|print|punct|space|upper) sincosf? exp10f? f?puts fputc putchar bcmp
"""

_GENERATED = r"([cvxy]|loop|block|stack)\d+ work (constant|work)_(bool|(float|int)(32|64))"

C = _any_of(_C_KEYWORDS, _C_HEADERS, _C_LIBRARY, _GENERATED)

# These are free in C99, but GNU C declares them or has them built in. An export hides those meanings.
_GNU_MATHS = r"""
    M_(E|PI|PI_[24]|[12]_PI|2_SQRTPI|LN(2|10)|LOG(2|10)E|SQRT(2|1_2))\w* FP_(INT_\w+|LLOGB\w+) HUGE_VAL_F\w+ MAXFLOAT
    SNAN(F\d*X?|L)? (U?INT(\d+|_FAST\d+|_LEAST\d+|MAX|PTR)|PTRDIFF|SIG_ATOMIC|SIZE|WCHAR|WINT)_WIDTH linux unix i386
    (drem|finite|isinf|isnan|signbit|scalb|significand|[jy][01]|exp10|pow10|clog10|sincos|roundeven|llogb)[fl]? signgam
    (canonicalize|next(up|down)|u?fromfpx?|[gs]etpayload(sig)?|totalorder(mag)?|fm(ax|in)(mag|imum(_mag)?(_num)?))[fl]?
    f(add|sub|mul|div|fma|sqrt)l? d(add|sub|mul|div|fma|sqrt)l is(canonical|eqsig|signaling|subnormal|zero)
    l?gamma(f\d*x?|l)?_r
"""
_GNU_LIBRARY = r"""
    aligned_alloc alloca (posix_)?memalign b(cmp|copy|zero) exec(l[ep]?|v[ep]?) v?fork ffs(l|ll|imax)? r?index imaxabs
    (dc?)?gettext fopen fread (f?put[cs]|putchar|f?printf|fwrite)(_unlocked)? (is|to)ascii tow(lower|upper) mem[cp]cpy
    stpn?cpy str(n?casecmp|n?dup|nlen|error|fmon|ftime|xfrm|to(d|f|k|ld|u?ll?)) wcs(chr|n?cmp|len)
    wmem(chr|cmp|cpy|move) isw(alnum|alpha|blank|cntrl|x?digit|graph|lower|print|punct|space|upper)
    fe(clear|hold|raise|test)except fe[gs]et(env|exceptflag|round) feupdateenv
"""
# The maths functions for _Float32 and the like, such as sinf32 and f32addf64.
_SIZED_MATHS = r"""
    (a?(sin|cos|tan)h?|atan2|erfc?|exp(2|10|m1)?|log(2|10|1p|b)?|[il]logb|pow|sqrt|cbrt|hypot|floor|ceil|trunc|fabs|fdim|
    l{0,2}r(int|ound)|roundeven|nearbyint|fma|fm(ax|in)(mag|imum(_mag)?(_num)?)?|fmod|remainder|remquo|copysign|sincos|
    [lt]gamma|[jy][01n]|frexp|ldexp|modf|nan|next(after|up|down)|scalbl?n|canonicalize|u?fromfpx?|[gs]etpayload(sig)?|
    totalorder(mag)?|finite|isinf|isnan|signbit|f(32|64)x?(add|sub|mul|div|fma|sqrt))[fd](16|32|64|128)x?
""".replace("|\n    ", "|")

GNU_C = _any_of(_GNU_MATHS, _GNU_LIBRARY, _SIZED_MATHS)

_CPP_KEYWORDS = """
    (and|not|or|xor)(_eq)? bit(and|or) catch char(8|16|32)_t class compl concept const(eval|init) decltype delete
    (const|dynamic|reinterpret|static)_cast explicit export friend mutable namespace new noexcept operator private
    protected public requires std template this throw try typeid typename using virtual wchar_t co_(await|return|yield)
"""

_CUDA_HEADERS = r"""
    cuda(Access|Address|Array|Async|Atomic|Boundary|CG(Get|Scope|Synchronize)|Channel|Choose|Cluster|Compute|Cpu|Create|
    Ctx|Data|Destroy|Dev|Device|Driver|Emulation|Enable|Event|External|Filter|Flush|Format|Func|Function|GPUDirect|Get|
    Graph|Graphics|Host|Import|Init|Invalid|Ipc|Jit|Kernel|Launch|Library|Limit|Logs?|Mem|Memory|Mipmapped|Nv|Occupancy|
    Peek|Peer|Pointer|Prefer|Read|Res|Resource|Round|Runtime|Set|Shared|Sharedmem|Signal|Stream|Surface|Sync|Texture|
    Thread|UUID|User|Wait)([A-Z]\w*|_t) cuda(Error|Free|Malloc|Memcpy|Memset)(\d?[A-Z]\w*|_t)? cuda(Array|Limit)
    cudaSuccess cudaCGSynchronize (make_)?cuda(Extent|PitchedPtr|Pos) CUuuid CU_UUID_\w+ libraryPropertyType(_t)?
    CUDART\w+ CUDA_([CR]_\d|DOUBLE_MATH|EMULATION_|IPC_)\w+ (MAJOR|MINOR)_VERSION PATCH_LEVEL OWLAD_(LAUNCH|TRY)
    (u?(char|short|int|long|longlong)|float|double)[1-4](_\d+a)? dim3 (block|grid)Dim (block|thread)Idx warpSize
    (u?ll|u)?(max|min) clock64 (cospi|sinpi|sincospi|cyl_bessel_i[01]|erfc?inv|erfcx|fdivide|normcdf(inv)?)f?
    r?norm([34]d)?f? r(sqrt|cbrt|hypot)f?
""".replace("|\n    ", "|")

# nvcc includes much of the C library in every file, and CUDA's runtime calls the operating system.
_CUDA_SYSTEM = r"""
    (ADJ|MOD)_(CLK[AB]|(EST|MAX)ERROR|FREQUENCY|MICRO|NANO|(SET)?OFFSET\w*|STATUS|TAI|TICK|TIMECONST) STA_[A-Z]+
    CLOCK_(BOOT|MONO|PROCESS|REAL|TAI|THREAD)\w* CLOCKS_PER_SEC TIMER_ABSTIME TIME_UTC (BIG|LITTLE|PDP)_ENDIAN
    (BOOL|[SU]?CHAR|U?SHRT|U?INT|U?L?LONG|U?LONG_LONG|WORD)_(BIT|MAX|MIN|WIDTH) (BC|NL|XATTR|PTHREAD)_[A-Z_]+
    (AIO_PRIO_DELTA|COLL_WEIGHTS|DELAYTIMER|EXPR_NEST|FOPEN|IOV|LINE|MB_CUR|MB_LEN|MQ_PRIO|NGROUPS|PATH|RAND|RE_DUP)_MAX
    (RTSIG|SEM_VALUE|SSIZE|TMP|(CHARCLASS_|FILE|HOST_|LOGIN_|TTY_)?NAME)_MAX MAX_(CANON|INPUT) PIPE_BUF BUFSIZ EOF FILE
    NULL NZERO NFDBITS FD_(CLR|ISSET|SET|SETSIZE|ZERO) EXIT_(FAILURE|SUCCESS) L_(ctermid|cuserid|tmpnam) P_tmpdir
    RENAME_(EXCHANGE|NOREPLACE|WHITEOUT) SEEK_(CUR|DATA|END|HOLE|SET) WIF[A-Z]+ WNO(HANG|WAIT)
    W(CONTINUED|EXITED|EXITSTATUS|STOPPED|STOPSIG|TERMSIG|UNTRACED) u_?(char|short|int|long) u_int\d+_t va_list
    (blkcnt|blksize|[cd]addr|clock|clockid|comparison_fn|dev|l{0,2}div|fpos|fsblkcnt|fsfilcnt|fsid|[gpu]?id|ino)(64)?_t
    (key|locale|l?off|max_align|mode|nlink|nullptr|ptrdiff|(u_)?quad|register|sigset|s?size|s?useconds|timer?)(64)?_t
    fd_(mask|set) cookie_\w+_t pthread_\w+ sem_(destroy|init|post|(timed|try)?wait) shm(_open|_unlink|at|ctl|dt|get)
    assert(_perror)? offsetof a64l l64a ato(f|i|ll?) (at|on_|quick_)exit bsearch qsort(_r)? l{0,2}div system valloc
    (s?rand(om)?|[dejlmns]rand48|lcong48|seed48|(init|set)state|q?[efg]cvt)(_r)? arc4random\w* reallocarray rpmatch
    (clear|put|set|unset|(secure_)?get)env get(loadavg|subopt|pt) (grant|unlock|posix_open)pt ptsname(_r)? realpath
    canonicalize_file_name mb(len|stowcs|towc) wc(stombs|tomb) mk(d|o?s)?temps?(64)? (be|le)\d+toh hto(be|le)\d+
    (asc|c|gm|local)time(_r)? (diff|mk)?time time(gm|local|zone) timer_(create|delete|[gs]ettime|getoverrun) dysize
    timespec_get(res)? clock(_(adjtime|getcpuclockid|getres|[gs]ettime|nanosleep))? daylight getdate(_err|_r)?
    v?(as|d)printf obstack_v?printf (clearerr|feof|ferror|fflush|f?getc|fgets|fileno|fread|getchar)(_unlocked)?
    f(close(all)?|(d|mem|re)?open(64)?|opencookie|[gs]etpos(64)?|(seek|tell)o?(64)?|(try|un)?lockfile) open_memstream
    ctermid cuserid get(delim|line|w) putw p(open|close|error) remove rename(at2?)? rewind set(v|line)?buf(fer)? ungetc
    tempnam tmp(file(64)?|nam(_r)?) (is(al(num|pha)|ascii|blank|cntrl|x?digit|graph|lower|print|punct|space|upper))_l
    to(ascii|lower|upper)_l isctype explicit_bzero mem(frob|mem) sig(abbrev|descr)_np strerror(_r|(desc|name)_np)
    str(n?casecmp|coll|error|[fp]time|xfrm|to(d|f(\d+x?)?|ld|u?ll?|u?q))(_l)? strfrom(d|f(\d+x?)?|l)
    str(n?dupa|fry|sep|signal|tok_r|verscmp) bind connect listen socket(pair)? setsockopt (recv|send)msg p?select poll
    open close read write lseek (open|close|read|mk|rm)dir f?chmod fcntl ftruncate mkfifo nftw pipe unlink ioctl kill
    dl(m?open|close|error|v?sym) m(map|unmap|advise|protect) get(cwd|e?uid|egid|hostname|pid|timeofday|_nprocs) uname
    gnu_get_libc_version (nano|u)sleep sched_yield sys(call|conf|info) tz(name|set) BYTE_ORDER
"""

CUDA = _any_of(C.pattern, GNU_C.pattern, _CPP_KEYWORDS, _CUDA_HEADERS, _CUDA_SYSTEM)

PYTHON = _any_of(r"np scipy io base64 owlad importlib complex getattr ValueError c\d+ _op\d+ __\w+__")
"""The global and built-in names that an exported module uses."""
