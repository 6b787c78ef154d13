// Enough of CUDA to run kernels on one CPU thread. Each thread of a block is a fiber, which runs until it must wait.
//
// A warp runs as far ahead of the others as barriers allow, and the order of blocks, warps and lanes is reversed at
// every other launch, so that a missing barrier gives a wrong result. A shuffle, vote or barrier that not all of its
// threads reach, at the same line, fails the launch.

#undef _FORTIFY_SOURCE  // it forbids a jump to another stack
#include <math.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

struct Dimension {
    unsigned x;
};
static Dimension threadIdx, blockIdx, blockDim, gridDim;

namespace emulation {

constexpr unsigned MOST_THREADS = 1024, STACK = 32 << 10;

struct Meeting {  // of a warp or a block
    unsigned arrived, round, line;
};

struct Fiber {
    jmp_buf place;
    bool made, finished;
    const Meeting* awaited;
    unsigned round;
};

static Fiber fibers[MOST_THREADS];
static char stacks[MOST_THREADS][STACK];
static Meeting warps[MOST_THREADS / 32], block;
static unsigned long long offers[2][MOST_THREADS];
static jmp_buf scheduler;
static void (*body)(void**);
static void** arguments;
static const char* fault;

static __attribute__((noinline)) void yield() {
    if (!_setjmp(fibers[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void serve() {
    for (;;) {
        body(arguments);
        fibers[threadIdx.x].finished = true;
        yield();
    }
}

static __attribute__((noinline)) void resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (fibers[thread].made) _longjmp(fibers[thread].place, 1);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[thread], context.uc_stack.ss_size = STACK;
    makecontext(&context, serve, 0);
    fibers[thread].made = true;
    setcontext(&context);
}

static void meet(Meeting& meeting, unsigned size, unsigned line) {
    if (meeting.arrived && meeting.line != line) fault = "threads wait at different lines";
    Fiber& fiber = fibers[threadIdx.x];
    meeting.line = line, fiber.awaited = &meeting, fiber.round = meeting.round;
    if (++meeting.arrived == size) meeting.arrived = 0, ++meeting.round;
    yield();
}

// What each lane of this warp offered.
static const unsigned long long* exchange(unsigned mask, unsigned long long offer, unsigned line) {
    if (mask != 0xffffffffu) fault = "only whole warps are emulated";
    Meeting& warp = warps[threadIdx.x / 32];
    unsigned long long* table = offers[warp.round % 2];
    table[threadIdx.x] = offer;
    meet(warp, 32, line);
    return table + threadIdx.x / 32 * 32;
}

template <class T>
T shuffle_xor(unsigned mask, T value, unsigned gap, unsigned line) {
    unsigned long long bits = 0;
    if (gap >= 32) fault = "a shuffle leaves its warp";
    memcpy(&bits, &value, sizeof value);
    const unsigned long long* table = exchange(mask, bits, line);
    memcpy(&value, table + (threadIdx.x ^ gap) % 32, sizeof value);
    return value;
}

static bool any(unsigned mask, bool vote, unsigned line) {
    const unsigned long long* votes = exchange(mask, vote, line);
    for (unsigned lane = 0; lane < 32; ++lane)
        if (votes[lane]) return true;
    return false;
}

static bool run_warp(unsigned warp, bool reversed) {
    for (bool ran = false;; ran = true) {
        bool moved = false;
        for (unsigned lane = 0; lane < 32; ++lane) {
            const unsigned thread = 32 * warp + (reversed ? 31 - lane : lane);
            const Fiber& fiber = fibers[thread];
            if (fiber.finished || (fiber.awaited && fiber.awaited->round == fiber.round)) continue;
            resume(thread), moved = true;
        }
        if (!moved) return ran;
    }
}

static void run_block(bool reversed) {
    const unsigned count = blockDim.x / 32;
    for (unsigned thread = 0; thread < blockDim.x; ++thread)
        fibers[thread].finished = false, fibers[thread].awaited = nullptr;
    for (bool moved = true; moved;) {
        moved = false;
        for (unsigned warp = 0; warp < count; ++warp) moved |= run_warp(reversed ? count - 1 - warp : warp, reversed);
    }
    for (unsigned thread = 0; thread < blockDim.x; ++thread)
        if (!fibers[thread].finished) fault = "a thread waits for one that never comes";
}

// Null, or what went wrong.
static const char* launch(void (*kernel)(void**), unsigned blocks, unsigned threads, void** given) {
    static bool reversed;
    reversed = !reversed, body = kernel, arguments = given, fault = nullptr;
    gridDim.x = blocks, blockDim.x = threads;
    for (unsigned at = 0; at < blocks && !fault; ++at) {
        blockIdx.x = reversed ? blocks - 1 - at : at;
        run_block(reversed);
    }
    if (fault) memset(fibers, 0, sizeof fibers), memset(warps, 0, sizeof warps), block = {};
    return fault;
}

// A parameter's type in three letters: by value or pointer, integer or float, and its size.
template <class T>
struct Code {
    static void write(char* to, char by = 'v') { to[0] = by, to[1] = T(0.5) ? 'f' : 'i', to[2] = '0' + sizeof(T); }
};
template <class T>
struct Code<T*> {
    static void write(char* to) { Code<T>::write(to, '*'); }
};

template <class... Parameters>
void describe(void (*)(Parameters...), char* to) {
    ((Code<Parameters>::write(to), to += 3), ...);
}

template <unsigned... at, class... Parameters>
void call(void (*kernel)(Parameters...), void** given) {
    if constexpr (sizeof...(at) < sizeof...(Parameters)) call<at..., sizeof...(at)>(kernel, given);
    else kernel(*(Parameters*)given[at]...);
}

}  // namespace emulation

#define EXPORT(kernel)                                                                           \
    extern "C" void describe_##kernel(char* to) { emulation::describe(kernel, to); }             \
    extern "C" const char* launch_##kernel(unsigned blocks, unsigned threads, void** given) {    \
        return emulation::launch([](void** each) { emulation::call(kernel, each); }, blocks, threads, given); \
    }

#define __shfl_xor_sync(mask, value, gap) emulation::shuffle_xor(mask, value, gap, __LINE__)
#define __any_sync(mask, vote) emulation::any(mask, vote, __LINE__)
#define __syncthreads() emulation::meet(emulation::block, blockDim.x, __LINE__)

inline void __threadfence() {}

inline unsigned atomicInc(unsigned* counter, unsigned limit) {
    const unsigned old = *counter;
    *counter = old >= limit ? 0 : old + 1;
    return old;
}

inline double __longlong_as_double(long long bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
