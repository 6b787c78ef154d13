// The GPU backend's kernels. They include no header, so that NVRTC alone compiles them.
//
// Whoever compiles this defines INDEX (the type of a pair or an entry), THREADS (per block) and PIECE, and forbids
// the fusing of a * b + c: `advantages` relies on each rounding, and the other kernels ask for fma() by name.
//
// Threads work in aligned groups of a power of two: a row is summed by 2^lane_bits lanes, and a state's rows are
// shared among a team of 2^team_bits threads. Loops that hold a shuffle or a barrier make the same number of turns
// in every thread of a warp or a block, so a thread past the end goes along with an empty row.

typedef INDEX Index;  // 32-bit ones stay below 2^31, so stepping past an end does not wrap
typedef unsigned int State;
typedef long long Count;

constexpr unsigned WARP = 32, WARPS = THREADS / WARP, ALL = 0xffffffffu;
constexpr unsigned AHEAD = 4;  // entries that each lane loads before it waits for any
constexpr State NO_STATE = 0xffffffffu;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define INLINE __device__ __forceinline__
#define IN(type) const type* __restrict__
#define OUT(type) type* __restrict__

// Each of `count` items goes to one group of 2^bits threads. In the last turn `item` may be `count` or more.
#define FOR_EACH(item, count, bits)                                                                  \
    for (Count turn = (Count)blockIdx.x * (THREADS >> (bits)), item = turn + (threadIdx.x >> (bits)); \
         turn < (count);                                                                              \
         turn += (Count)gridDim.x * (THREADS >> (bits)), item = turn + (threadIdx.x >> (bits)))

INLINE double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

// Unlike fmax, this keeps a NaN.
INLINE double larger(double a, double b) { return a > b || a != a ? a : b; }

// ---- Reductions over the whole grid, always in the same order ----

struct Tally {
    double first, second;  // sums
    double below, above;   // the greatest -x and the greatest x
};

INLINE Tally no_tally() { return {0.0, 0.0, -infinity(), -infinity()}; }

INLINE void observe(Tally& tally, double x) {
    tally.below = larger(tally.below, -x);
    tally.above = larger(tally.above, x);
}

INLINE Tally merged(Tally a, Tally b) {
    return {a.first + b.first, a.second + b.second, larger(a.below, b.below), larger(a.above, b.above)};
}

// The result is in thread 0.
INLINE Tally over_block(Tally mine) {
    __shared__ Tally of_warp[WARPS];
    for (unsigned gap = WARP / 2; gap; gap >>= 1)
        mine = merged(mine, {__shfl_xor_sync(ALL, mine.first, gap), __shfl_xor_sync(ALL, mine.second, gap),
                             __shfl_xor_sync(ALL, mine.below, gap), __shfl_xor_sync(ALL, mine.above, gap)});
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = mine;
    __syncthreads();
    if (threadIdx.x == 0)
        for (unsigned warp = 1; warp < WARPS; ++warp) mine = merged(mine, of_warp[warp]);
    return mine;
}

INLINE void store(volatile double* to, Tally tally) {
    to[0] = tally.first, to[1] = tally.second, to[2] = tally.below, to[3] = tally.above;
}

// `report` has slots of four numbers: the result, a count of finished blocks that rests at 0, and one per block.
// The block that finishes last merges them all. A null `report` asks for nothing.
INLINE void publish(Tally mine, double* report) {
    __shared__ bool is_last;
    if (!report) return;
    volatile double* of_block = report + 8;
    mine = over_block(mine);
    if (threadIdx.x == 0) {
        store(of_block + 4 * blockIdx.x, mine);
        __threadfence();
        is_last = atomicInc((unsigned*)(report + 4), gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    mine = no_tally();
    for (unsigned at = 4 * threadIdx.x; at < 4 * gridDim.x; at += 4 * THREADS)
        mine = merged(mine, {of_block[at], of_block[at + 1], of_block[at + 2], of_block[at + 3]});
    mine = over_block(mine);
    if (threadIdx.x == 0) store(report, mine);
}

// Reports the sum too.
KERNEL extremes(Count n, IN(double) x, double* report) {
    Tally tally = no_tally();
    FOR_EACH(at, n, 0) if (at < n) observe(tally, x[at]), tally.first += x[at];
    publish(tally, report);
}

// out = a x + b y + c z, where y and z may be null and `out` may be any of them.
// Reports out . other, out . out, and the extremes of out * scale.
KERNEL combine(Count n, double a, const double* x, double b, const double* y, double c, const double* z,
               const double* other, const double* scale, double* out, double* report) {
    Tally tally = no_tally();
    FOR_EACH(at, n, 0) {
        if (at >= n) continue;
        double sum = a * x[at];
        if (y) sum = fma(b, y[at], sum);
        if (z) sum = fma(c, z[at], sum);
        if (other) tally.first = fma(sum, other[at], tally.first);
        tally.second = fma(sum, sum, tally.second);
        if (scale) observe(tally, sum * scale[at]);
        out[at] = sum;
    }
    publish(tally, report);
}

// ---- Rows times a vector ----

// One lane's share of the sum of p x over entries at:stop, leaving out moves to `skipped`.
INLINE double lane_sum(Index at, Index stop, unsigned lanes, IN(State) indices, IN(double) p, IN(double) x,
                       State skipped) {
    double sum = 0.0;
#pragma unroll 1
    for (; at < stop; at += AHEAD * lanes) {
        State successors[AHEAD];
        double weights[AHEAD], values[AHEAD];
#pragma unroll
        for (unsigned k = 0; k < AHEAD; ++k) {
            const Index entry = at + k * lanes;
            successors[k] = entry < stop ? indices[entry] : skipped;
            weights[k] = entry < stop ? p[entry] : 0.0;
        }
#pragma unroll
        for (unsigned k = 0; k < AHEAD; ++k) values[k] = successors[k] != skipped ? x[successors[k]] : 0.0;
#pragma unroll
        for (unsigned k = 0; k < AHEAD; ++k) sum = fma(weights[k], values[k], sum);
    }
    return sum;
}

INLINE double over_lanes(double sum, unsigned lanes) {
    for (unsigned gap = lanes >> 1; gap; gap >>= 1) sum += __shfl_xor_sync(ALL, sum, gap);
    return sum;
}

// A row far longer than the others would keep the whole card waiting for its few lanes. So the entries are cut at
// the multiples of PIECE, and a warp sums each piece that lies within such a row. `owners` may be null.
KERNEL sum_pieces(Count n, IN(Index) pieces, IN(State) owners, IN(State) indices, IN(double) p, IN(double) x,
                  OUT(double) piece_sums) {
    FOR_EACH(at, n, 5) {
        const Index start = at < n ? pieces[at] * PIECE : 0, stop = at < n ? start + PIECE : 0;
        const State skipped = at < n && owners ? owners[at] : NO_STATE;
        const double sum = over_lanes(lane_sum(start + threadIdx.x % WARP, stop, WARP, indices, p, x, skipped), WARP);
        if (at < n && threadIdx.x % WARP == 0) piece_sums[start / PIECE] = sum;
    }
}

// The sum of p x over entries start:stop, in every lane. A row of more than 2 PIECE per lane has `piece_sums`.
template <bool PIECES>
INLINE double row_sum(Index start, Index stop, unsigned lanes, IN(State) indices, IN(double) p,
                      IN(double) piece_sums, IN(double) x, State skipped) {
    const unsigned lane = threadIdx.x & (lanes - 1);
    double sum = 0.0;
    if (PIECES && stop - start > 2 * PIECE * lanes) {
        const Index first = (start + PIECE - 1) / PIECE, last = stop / PIECE;
        sum = lane_sum(start + lane, first * PIECE, lanes, indices, p, x, skipped);
#pragma unroll 4
        for (Index piece = first + lane; piece < last; piece += lanes) sum += piece_sums[piece];
        start = last * PIECE;
    }
    return over_lanes(sum + lane_sum(start + lane, stop, lanes, indices, p, x, skipped), lanes);
}

// out = rhs + gamma P x, for the rows in `policy`; it reports the extremes of out - x. With a `diagonal`, a state's
// moves to itself are left out and gamma P x is divided by it. `policy` and `rhs` may be null too.
#define STEP_PARAMETERS                                                                                           \
    Count n, Count lane_bits, IN(Index) indptr, IN(State) indices, IN(double) p, IN(double) piece_sums,           \
        IN(Index) policy, IN(double) diagonal, double gamma, IN(double) rhs, IN(double) x, OUT(double) out, \
        double* report
#define STEP_ARGUMENTS n, lane_bits, indptr, indices, p, piece_sums, policy, diagonal, gamma, rhs, x, out, report

template <bool PIECES>
INLINE void take_step(STEP_PARAMETERS) {
    const unsigned bits = lane_bits, lanes = 1u << bits;
    Tally tally = no_tally();
    FOR_EACH(state, n, bits) {
        const bool live = state < n, writes = live && (threadIdx.x & (lanes - 1)) == 0;
        const Index row = live && policy ? policy[state] : (Index)state;
        const Index start = live ? indptr[row] : 0, stop = live ? indptr[row + 1] : 0;
        const double added = writes && rhs ? rhs[state] : 0.0, divisor = writes && diagonal ? diagonal[state] : 1.0;
        const State skipped = diagonal ? (State)state : NO_STATE;
        double value = gamma * row_sum<PIECES>(start, stop, lanes, indices, p, piece_sums, x, skipped);
        if (!writes) continue;
        if (diagonal) value /= divisor;
        out[state] = value += added;
        if (report) observe(tally, value - x[state]);
    }
    publish(tally, report);
}

KERNEL step(STEP_PARAMETERS) { take_step<false>(STEP_ARGUMENTS); }
KERNEL step_ragged(STEP_PARAMETERS) { take_step<true>(STEP_ARGUMENTS); }

// ---- The greedy sweep ----

struct Choice {
    double q;
    Index pair;
};

// The first of the largest, in whatever order they are met. A NaN wins, so that it shows.
INLINE Choice better(Choice a, Choice b) {
    return b.q > a.q || b.q != b.q || (b.q == a.q && b.pair < a.pair) ? b : a;
}

// The result is in the team's first thread.
INLINE Choice over_team(Choice best, unsigned lanes, unsigned team) {
    __shared__ Choice of_warp[WARPS];
    for (unsigned gap = lanes; gap < team && gap < WARP; gap <<= 1)
        best = better(best, {__shfl_xor_sync(ALL, best.q, gap), __shfl_xor_sync(ALL, best.pair, gap)});
    if (team <= WARP) return best;
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = best;
    __syncthreads();
    if ((threadIdx.x & (team - 1)) == 0)
        for (unsigned warp = 1; warp < team / WARP; ++warp) best = better(best, of_warp[threadIdx.x / WARP + warp]);
    __syncthreads();
    return best;
}

// out = Tv with its policy; it reports the extremes of Tv - v. A null v stands for zeros, which need no matrix.
#define GREEDY_PARAMETERS                                                                                         \
    Count n, Count lane_bits, IN(Index) indptr, IN(State) indices, IN(double) p, IN(double) piece_sums,           \
        Count team_bits, IN(Index) offsets, IN(double) r, double gamma, IN(double) v, OUT(double) out,            \
        OUT(Index) policy, double* report
#define GREEDY_ARGUMENTS \
    n, lane_bits, indptr, indices, p, piece_sums, team_bits, offsets, r, gamma, v, out, policy, report

template <bool PIECES>
INLINE void choose(GREEDY_PARAMETERS) {
    const unsigned bits = team_bits, team = 1u << bits, lanes = 1u << lane_bits, rows = team >> lane_bits;
    const unsigned member = threadIdx.x & (team - 1);
    Tally tally = no_tally();
    FOR_EACH(state, n, bits) {
        const Index first = state < n ? offsets[state] : 0, last = state < n ? offsets[state + 1] : 0;
        const double before = report && v && state < n && !member ? v[state] : 0.0;  // loaded while the rows are
        Choice best = {-infinity(), first};
        for (Index pair = first + (member >> lane_bits); lanes > 1 ? __any_sync(ALL, pair < last) : pair < last;
             pair += rows) {
            const bool live = pair < last;
            const Index start = live && v ? indptr[pair] : 0, stop = live && v ? indptr[pair + 1] : 0;
            const double reward = live ? r[pair] : 0.0;
            const double mean = row_sum<PIECES>(start, stop, lanes, indices, p, piece_sums, v, NO_STATE);
            if (live) best = better(best, {fma(gamma, mean, reward), pair});
        }
        best = over_team(best, lanes, team);
        if (state >= n || member) continue;
        out[state] = best.q, policy[state] = best.pair;
        if (report) observe(tally, best.q - before);
    }
    publish(tally, report);
}

KERNEL greedy(GREEDY_PARAMETERS) { choose<false>(GREEDY_ARGUMENTS); }
KERNEL greedy_ragged(GREEDY_PARAMETERS) { choose<true>(GREEDY_ARGUMENTS); }

// Ends a sweep that took heats of pairs for states. State s owns heats `offsets[s]:offsets[s + 1]`.
KERNEL best_of_heats(Count n, IN(Index) offsets, IN(double) q, IN(Index) winners, IN(double) v, OUT(double) out,
                     OUT(Index) policy, double* report) {
    Tally tally = no_tally();
    FOR_EACH(state, n, 0) {
        if (state >= n) continue;
        const Index first = offsets[state], last = offsets[state + 1];
        Choice best = {q[first], winners[first]};
#pragma unroll 4
        for (Index heat = first + 1; heat < last; ++heat) best = better(best, {q[heat], winners[heat]});
        out[state] = best.q, policy[state] = best.pair;
        observe(tally, v ? best.q - v[state] : best.q);
    }
    publish(tally, report);
}

// ---- Copying a policy's rows side by side ----

// The n + 1 numbers whose running sum is the copy's indptr.
KERNEL measure(Count n, IN(Index) indptr, IN(Index) policy, OUT(Index) lengths) {
    FOR_EACH(at, n + 1, 0) if (at <= n) lengths[at] = at ? indptr[policy[at - 1] + 1] - indptr[policy[at - 1]] : 0;
}

KERNEL pack(Count n, Count lane_bits, IN(Index) indptr, IN(State) indices, IN(double) p, IN(Index) policy,
            IN(Index) new_indptr, OUT(State) new_indices, OUT(double) new_p) {
    const unsigned bits = lane_bits, lanes = 1u << bits;
    FOR_EACH(state, n, bits) {
        if (state >= n) continue;
        const Index from = indptr[policy[state]], to = new_indptr[state], length = new_indptr[state + 1] - to;
        for (Index k = threadIdx.x & (lanes - 1); k < length; k += lanes)
            new_indices[to + k] = indices[from + k], new_p[to + k] = p[from + k];
    }
}

// ---- Following each state's likeliest move, twice as far in every round ----

// The move to another state with the greatest gamma p / diagonal, among the first PIECE entries of its row.
KERNEL likeliest(Count n, IN(Index) indptr, IN(State) indices, IN(double) p, IN(Index) policy, double gamma,
                 IN(double) diagonal, OUT(State) next, OUT(double) weights) {
    FOR_EACH(state, n, 0) {
        if (state >= n) continue;
        const Index row = policy ? policy[state] : (Index)state, start = indptr[row], stop = indptr[row + 1];
        State successor = state;
        double most = 0.0;
        for (Index k = start; k < stop && k < start + PIECE; ++k)
            if (p[k] > most && indices[k] != state) most = p[k], successor = indices[k];
        next[state] = successor, weights[state] = gamma * most / diagonal[state];
    }
}

// Each state takes in the sum, the weight and the move of the state that it leads to. Reports the new weights' extremes.
KERNEL leap(Count n, IN(State) next, IN(double) weights, IN(double) sums, OUT(State) new_next,
            OUT(double) new_weights, OUT(double) new_sums, double* report) {
    Tally tally = no_tally();
    FOR_EACH(state, n, 0) {
        if (state >= n) continue;
        const State ahead = next[state];
        const double weight = weights[state] * weights[ahead];
        new_sums[state] = fma(weights[state], sums[ahead], sums[state]);
        new_next[state] = next[ahead], new_weights[state] = weight;
        observe(tally, weight);
    }
    publish(tally, report);
}

// ---- Twice the working precision ----

struct Split {
    double rounded, lost;
};

INLINE Split two_sum(double a, double b) {
    const double total = a + b, part = total - a;
    return {total, (a - (total - part)) + (b - part)};
}

INLINE Split two_product(double a, double b) {
    const double product = a * b;
    return {product, fma(a, b, -product)};
}

// `compensated.advantages`, operation for operation and so with the same error bound, whose greatest it reports.
// One thread sums a row. `rewards` is per entry, or null where `r` says it all.
// `offsets` divide the pairs into heats that belong to `states`, or into the states themselves if that is null.
KERNEL advantages(Count n, Count team_bits, IN(Index) offsets, IN(State) states, IN(Index) indptr,
                  IN(State) indices, IN(double) weights, IN(double) r, IN(double) rewards, double gamma,
                  IN(double) high, IN(double) low, double wobble, OUT(double) out, double* report) {
    const double unit = 1.0 / 9007199254740992.0;
    const unsigned bits = team_bits, team = 1u << bits;
    Tally tally = no_tally();
    observe(tally, 0.0);
    FOR_EACH(heat, n, bits) {
        if (heat >= n) continue;
        const State state = states ? states[heat] : (State)heat;
        const double here = high[state], here_low = low[state];
        for (Index pair = offsets[heat] + (threadIdx.x & (team - 1)); pair < offsets[heat + 1]; pair += team) {
            double total = 0.0, carry = 0.0, mass = 0.0, size = 0.0, spread = 0.0, largest = 0.0;
            for (Index k = indptr[pair]; k < indptr[pair + 1]; ++k) {
                const double reward = rewards ? rewards[k] : r[pair], weight = weights[k], there = high[indices[k]];
                const Split future = two_product(gamma, there), move = two_sum(future.rounded, -here);
                const Split term = two_sum(move.rounded, reward);
                const double tail = (future.lost + move.lost + term.lost) + (gamma * low[indices[k]] - here_low);
                const Split product = two_product(weight, term.rounded), sum = two_sum(total, product.rounded);
                total = sum.rounded;
                carry += sum.lost + (product.lost + weight * tail);
                mass += weight;
                size += weight * (fabs(reward) + fabs(future.rounded) + fabs(here));
                largest = larger(largest, fabs(reward) + fabs(there) + fabs(here));
                spread += weight * (fabs(term.rounded) + fabs(tail));
            }
            const double result = (total + carry) / mass, length = (double)(indptr[pair + 1] - indptr[pair]) + 6.0;
            double error = 4.0 * (length * unit) * (length * unit) * (size / mass) + 4.0 * wobble * (spread / mass);
            if (largest > 0.0) error += length * 1e-322 * (1.0 + (1.0 + (wobble != 0.0 ? largest : 0.0)) / mass);
            if (!(error <= unit * fabs(result)))
                observe(tally, fabs(result) < infinity() && error == error ? error : infinity());
            out[pair] = result;
        }
    }
    publish(tally, report);
}
