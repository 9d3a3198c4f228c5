-- Adds to the measures' sufficient statistics.

-- exposure, n, mean, sum of squared deviations
local SAMPLE = '<dddd'

local function add_sample(measure, id, exposure, n, mean, m2)
  local field = measure.name .. ':' .. id
  local old = redis.call('HGET', MEASURES, field)
  if old then
    local EXPOSURE, N, MEAN, M2 = struct.unpack(SAMPLE, old)
    local weight, WEIGHT = measure.by_exposure and exposure or n, measure.by_exposure and EXPOSURE or N
    local gap, share = mean - MEAN, weight > 0 and weight / (weight + WEIGHT) or 0
    exposure, n, mean, m2 = exposure + EXPOSURE, n + N, MEAN + gap * share, M2 + m2 + gap * gap * share * WEIGHT
  end
  redis.call('HSET', MEASURES, field, struct.pack(SAMPLE, math.max(exposure, 0), n, mean, m2))
end

-- Each of a measure's `samples` is a position among the step's ids, from 0, and four numbers.
local function add_samples(step, turned_away)
  for _, measure in ipairs(step.measures) do
    for _, sample in ipairs(measure.samples) do
      local id = step.ids[sample[1] + 1]
      if not turned_away[id] then add_sample(measure, id, unpack(sample, 2)) end
    end
  end
end
