package verify

var JudgeGraphs = judgeGraphs
